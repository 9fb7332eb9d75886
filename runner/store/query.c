#include "runner/store/query.h"

#include <math.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "runner/spec/settings.h"
#include "runner/spec/suggest.h"
#include "runner/spec/yaml.h"
#include "runner/store/database.h"

static void explain_matches(const Table *matches, const char *word, DdError *error)
{
    enum { SHOWN = 5 };
    size_t count = json_array_size(matches->rows);
    char ids[256] = "";
    for (size_t i = 0; i < count && i < SHOWN; i++)
        snprintf(ids + strlen(ids), sizeof ids - strlen(ids), "%s%s", i ? ", " : "",
                 json_string_value(table_get(matches, i, "id")));
    if (count)
        error_format(error, DD_BAD_INPUT, "'%s' matches %zu runs; give one's id: %s%s", word, count,
                     ids, count > SHOWN ? ", ..." : "");
    else
        error_format(error, DD_BAD_INPUT, "no run matches '%s'; 'ddrun ls' lists them", word);
}

char *query_run_id(sqlite3 *db, const char *word, DdError *error)
{
    static const char *const MEANINGS[] = {
        "SELECT id FROM runs WHERE id = ?1",
        "SELECT run_id AS id FROM attempts WHERE ?1 = 'last' ORDER BY started_at DESC LIMIT 1",
        "SELECT id FROM runs WHERE name = ?1 ORDER BY started_at DESC",
        "SELECT id FROM runs WHERE ?1 != '' AND substr(id, 1, length(?1)) = ?1",
    };
    Table matches = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(MEANINGS) && json_array_size(matches.rows) == 0; i++) {
        table_free(&matches);
        ok = sql_query(db, MEANINGS[i], json_pack("[o]", value_of_text(word)), &matches, error);
    }
    char *id = NULL;
    if (ok && json_array_size(matches.rows) == 1)
        id = value_to_text(table_get(&matches, 0, "id"));
    else if (ok)
        explain_matches(&matches, word, error);
    table_free(&matches);
    return id;
}

char *query_run_id_in(const char *results, const char *word, DdError *error)
{
    sqlite3 *db = database_open(results, error);
    char *id = db ? query_run_id(db, word, error) : NULL;
    sqlite3_close(db);
    return id;
}

typedef struct {
    const char *written, *sql;
    bool orders;
} Comparison;

/* Longer ones first. IS treats NULL as a value, so that != finds the runs that have none. */
static const Comparison COMPARISONS[] = {
    {"!=", "IS NOT", false}, {"==", "IS", false}, {"<=", "<=", true}, {">=", ">=", true},
    {"=", "IS", false},      {"<", "<", true},    {">", ">", true},
};

static const char *const STATUSES[] = {"queued",   "running", "finished", "interrupted",
                                       "diverged", "failed",  "lost",     NULL};

/* The declared type of a column of `runs`, or NULL. */
static const char *column_type(const Table *schema, const char *column, DdError *error)
{
    Suggestion suggestion = {.typed = column};
    for (size_t i = 0; i < json_array_size(schema->rows); i++) {
        if (value_is_word(table_get(schema, i, "name"), column))
            return json_string_value(table_get(schema, i, "type"));
        suggest_consider(&suggestion, json_string_value(table_get(schema, i, "name")));
    }
    error_format(error, DD_BAD_INPUT, "runs have no column '%s'%s", column, suggestion.hint);
    return NULL;
}

static const Setting *setting_of_column(const char *column)
{
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        char *its = setting_column(setting);
        bool same = strcmp(its, column) == 0;
        free(its);
        if (same)
            return setting;
    }
    return NULL;
}

/* A setting is spelled as in a spec, so that mp=true finds fp16 and residual=yes finds 1. */
static json_t *filter_value(const char *column, bool numeric, bool orders, const char *text,
                            DdError *error)
{
    const Setting *setting = setting_of_column(column);
    char *end;
    double number = strtod(text, &end);
    if (numeric && *text && !*end && isfinite(number))
        return json_real(number);
    if (setting && setting->type != TYPE_TEXT && !orders) {
        json_t *raw = yaml_read_value(text, error);
        json_t *value = raw ? setting_parse(setting, raw, NULL, error) : NULL;
        json_decref(raw);
        return value;
    }
    if (strcmp(column, "status") == 0 && words_find(STATUSES, text) < 0) {
        char *valid = words_join(STATUSES);
        error_format(error, DD_BAD_INPUT, "a status is %s", valid);
        free(valid);
        return NULL;
    }
    if (!orders && strcmp(text, "none") == 0)
        return json_null();
    if (numeric)
        error_format(error, DD_BAD_INPUT, "'%s' is not a number", text);
    return numeric ? NULL : value_of_text(text);
}

static bool add_filter(const Table *schema, const char *filter, char **where, json_t *parameters,
                       DdError *error)
{
    size_t key_length = strcspn(filter, "!=<>");
    const Comparison *comparison = NULL;
    for (size_t i = 0; !comparison && i < COUNT_OF(COMPARISONS); i++)
        if (strncmp(filter + key_length, COMPARISONS[i].written, strlen(COMPARISONS[i].written)) ==
            0)
            comparison = &COMPARISONS[i];
    if (!comparison)
        return error_set(error, DD_BAD_INPUT,
                         "a filter looks like model=ddnet, status!=finished or 'test_psnr>40' "
                         "(quoted, for the shell)");
    const char *text = filter + key_length + strlen(comparison->written);
    text += strspn(text, " ");
    while (key_length > 0 && filter[key_length - 1] == ' ')
        key_length--;

    char *key = text_format("%.*s", (int)key_length, filter);
    const Setting *setting = setting_find(key);
    char *column = setting ? setting_column(setting) : text_copy(key);
    const char *type = column_type(schema, column, error);
    bool numeric = type && strcmp(type, "TEXT") != 0;
    json_t *value = type ? filter_value(column, numeric, comparison->orders, text, error) : NULL;
    if (value) {
        /* SQLite ranks text, such as a thread count of 'auto', above every number. */
        char *longer =
            sqlite3_mprintf("%s AND \"%w\" %s ? AND (%d OR typeof(\"%w\") != 'text')", *where,
                            column, comparison->sql, !(numeric && comparison->orders), column);
        sqlite3_free(*where);
        *where = longer;
        json_array_append_new(parameters, value);
    }
    free(column);
    free(key);
    return value != NULL;
}

bool query_runs(sqlite3 *db, const char *columns, char *const filters[], int count, Table *rows,
                DdError *error)
{
    *rows = (Table){0};
    Table schema;
    char *where = sqlite3_mprintf("1");
    json_t *parameters = json_array();
    bool ok =
        sql_query(db, "SELECT name, type FROM pragma_table_info('runs')", NULL, &schema, error);
    for (int i = 0; ok && i < count; i++)
        ok = add_filter(&schema, filters[i], &where, parameters, error) ||
             error_prefix(error, "filter '%.200s'", filters[i]);
    char *sql = text_format("SELECT %s FROM runs WHERE %s ORDER BY started_at, id", columns, where);
    ok = ok && sql_query(db, sql, json_incref(parameters), rows, error);
    free(sql);
    json_decref(parameters);
    sqlite3_free(where);
    table_free(&schema);
    return ok;
}
