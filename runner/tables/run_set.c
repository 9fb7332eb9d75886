#include "runner/tables/run_set.h"

#include <assert.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "runner/store/schema.h"

static size_t find(const RunSet *set, const char *name)
{
    size_t position = 0;
    while (position < set->column_count && strcmp(set->columns[position].name, name) != 0)
        position++;
    return position;
}

size_t run_set_column(const RunSet *set, const char *name)
{
    assert(find(set, name) < set->column_count);
    return find(set, name);
}

static size_t add(RunSet *set, const Column *column)
{
    size_t position = find(set, column->name);
    if (position == set->column_count)
        *ARRAY_PUSH(set->columns, set->column_count) = *column;
    return position;
}

bool run_set_add_key(RunSet *set, const char *key, size_t *column, DdError *error)
{
    Column found;
    if (!column_find(key, set->declared, &found, error))
        return false;
    *column = add(set, &found);
    return true;
}

bool run_set_add_keys(RunSet *set, const char *const keys[], DdError *error)
{
    for (size_t column; *keys; keys++)
        if (!run_set_add_key(set, *keys, &column, error))
            return false;
    return true;
}

size_t run_set_add_sql(RunSet *set, const char *name, const char *sql)
{
    Column column = {0};
    snprintf(column.name, sizeof column.name, "%s", name);
    snprintf(column.sql, sizeof column.sql, "%s", sql);
    return add(set, &column);
}

bool run_set_open(RunSet *set, sqlite3 *db, DdError *error)
{
    static const char *const FINGERPRINTS[] = {"data_fingerprint", "init_fingerprint",
                                               "vgg_fingerprint", NULL};
    *set = (RunSet){.usual = json_array()};
    set->declared = db ? query_declared_columns(db, error) : schema_columns(SCHEMA_RUNS);
    bool ok = set->declared != NULL;
    size_t column;
    for (const Setting *setting = SETTINGS; ok && setting->key; setting++) {
        if (setting->outside_identity)
            continue;
        ok = run_set_add_key(set, setting->key, &column, error);
        json_array_append_new(set->usual, setting_default(setting));
    }
    ok = ok && run_set_add_keys(set, FINGERPRINTS, error);
    set->trait_count = set->column_count;
    return ok;
}

void run_set_free(RunSet *set)
{
    free(set->columns);
    json_decref(set->declared);
    json_decref(set->usual);
    table_free(&set->table);
    *set = (RunSet){0};
}

/* `values` holds the settings of the run before, most of which stand. */
static void interpret_settings(const RunSet *set, json_t *row, json_t *values, json_t *latest[])
{
    for (size_t i = 0; i < set->column_count; i++) {
        const Setting *setting = set->columns[i].setting;
        json_t *value = json_array_get(row, i);
        if (setting && setting->type == TYPE_BOOL && json_is_integer(value))
            json_array_set(row, i, value = json_boolean(json_integer_value(value)));
        if (setting && value != latest[i])
            json_object_set(values, setting->key, latest[i] = value);
    }
    for (size_t i = 0; i < set->trait_count; i++) {
        const Setting *setting = set->columns[i].setting;
        if (setting && setting->idle_because && setting->idle_because(values))
            json_array_set(row, i, json_null());
    }
}

bool run_set_load(RunSet *set, sqlite3 *db, const RunQuery *query, DdError *error)
{
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (size_t i = 0; i < set->column_count; i++)
        sqlite3_str_appendf(list, "%s%s", i ? ", " : "", set->columns[i].sql);
    char *columns = sql_finish_text(list);
    table_free(&set->table);
    bool ok = query_select(db, columns, query, &set->table, error);
    set->count = ok ? json_array_size(set->table.rows) : 0;
    json_t *values = json_object(), **latest = alloc_zeroed(set->column_count, sizeof(json_t *));
    for (size_t run = 0; run < set->count; run++)
        interpret_settings(set, json_array_get(set->table.rows, run), values, latest);
    free(latest);
    json_decref(values);
    free(columns);
    return ok;
}

Partition partition_create(const RunSet *set)
{
    return (Partition){set, alloc_zeroed(set->count + 1, sizeof(size_t)),
                       alloc_zeroed(set->count + 1, sizeof(size_t)), set->count > 0};
}

void partition_free(Partition *partition)
{
    free(partition->part_of);
    free(partition->first_run);
    *partition = (Partition){0};
}

static const json_t *as_in_identity(const RunSet *set, size_t run, size_t column)
{
    const json_t *value = run_set_get(set, run, column),
                 *usual = json_array_get(set->usual, column);
    if (!json_is_null(value) && !json_is_array(usual))
        return value;
    if (!json_is_array(usual))
        return usual ? usual : value;
    /* The database has a range as text. */
    return value_is_word(value, set->columns[column].setting->fallback) ? json_null() : value;
}

bool partition_is_mixed(const Partition *partition, size_t column)
{
    const RunSet *set = partition->set;
    for (size_t run = 0; run < set->count; run++) {
        size_t first = partition->first_run[partition->part_of[run]];
        if (run_set_get(set, run, column) != run_set_get(set, first, column) &&
            !json_equal(as_in_identity(set, run, column), as_in_identity(set, first, column)))
            return true;
    }
    return false;
}

void partition_refine(Partition *partition, size_t column)
{
    json_t *parts = json_object();
    partition->count = 0;
    for (size_t run = 0; run < partition->set->count; run++) {
        const json_t *value = run_set_get(partition->set, run, column);
        char *text = value_to_text(value),
             *key = text_format("%zu %d %s", partition->part_of[run], json_is_null(value), text);
        const json_t *known = json_object_get(parts, key);
        partition->part_of[run] = known ? (size_t)json_integer_value(known) : partition->count;
        if (!known) {
            json_object_set_new_nocheck(parts, key, json_integer((json_int_t)partition->count));
            partition->first_run[partition->count++] = run;
        }
        free(key);
        free(text);
    }
    json_decref(parts);
}

static bool may_follow_others(const Column *column)
{
    return !column->setting || strncmp(column->name, "loss_", strlen("loss_")) == 0;
}

size_t run_set_differences(const RunSet *set, size_t columns[])
{
    Partition all = partition_create(set), causes = partition_create(set);
    size_t count = 0;
    for (size_t trait = 0; trait < set->trait_count; trait++) {
        const Column *column = &set->columns[trait];
        if (!partition_is_mixed(may_follow_others(column) ? &causes : &all, trait))
            continue;
        columns[count++] = trait;
        if (strcmp(column->name, "model") == 0 || strncmp(column->name, "data_", 5) == 0)
            partition_refine(&causes, trait);
    }
    partition_free(&all);
    partition_free(&causes);
    return count;
}
