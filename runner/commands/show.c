#include <string.h>

#include "engine/support/alloc.h"
#include "runner/commands/command.h"
#include "runner/commands/summary.h"
#include "runner/present/message.h"
#include "runner/spec/settings.h"
#include "runner/store/database.h"
#include "runner/store/query.h"

static const char WHOLE_RUN[] = "SELECT * FROM runs WHERE id = ?";

static void print_field(const char *label, const json_t *value)
{
    char *text =
        json_is_real(value) ? text_format("%.6g", json_real_value(value)) : value_to_text(value);
    char *printable = text_printable(text);
    printf("%-24s%s\n", label, printable);
    free(printable);
    free(text);
}

static void print_facts(const Table *run)
{
    static const char *const FACTS[] = {"id",
                                        "name",
                                        "status",
                                        "reason",
                                        "started_at",
                                        "ended_at",
                                        "seconds",
                                        "parameters",
                                        "host",
                                        "device_name",
                                        "threads_used",
                                        "loader_used",
                                        "precision_used",
                                        "git_commit",
                                        "libraries",
                                        "data_fingerprint",
                                        "init_fingerprint",
                                        "vgg_fingerprint",
                                        "dir"};
    for (size_t i = 0; i < COUNT_OF(FACTS); i++)
        if (!json_is_null(table_get(run, 0, FACTS[i])))
            print_field(FACTS[i], table_get(run, 0, FACTS[i]));
}

static void print_changed_settings(const Table *run)
{
    puts("\nsettings that differ from their defaults");
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        char *column = setting_column(setting);
        const json_t *value = table_get(run, 0, column);
        if (value && setting->type == TYPE_BOOL)
            value = json_boolean(json_integer_value(value));
        char *text = value_to_text(value);
        if (value && strcmp(text, setting->fallback) != 0 && strcmp(setting->key, "name") != 0)
            print_field(setting->key, value);
        free(text);
        free(column);
    }
}

static bool print_epochs(sqlite3 *db, const char *id, bool prunes, DdError *error)
{
    static const char DENSE[] =
        "SELECT epoch, lr, train_loss, val_loss, val_psnr, val_ssim, train_seconds, "
        "images_per_second FROM epochs WHERE run_id = ? ORDER BY epoch";
    static const char PRUNED[] =
        "SELECT epoch, phase, lr, train_loss, val_loss, val_psnr, sparsity, flops / 1e9 AS GFLOP, "
        "train_seconds FROM epochs WHERE run_id = ? ORDER BY epoch";
    return summary_print_section(db, prunes ? PRUNED : DENSE, id, 1, error);
}

static bool print_layers(sqlite3 *db, const char *id, DdError *error)
{
    return summary_print_section(
        db,
        "SELECT layer, inputs || ' of ' || dense_inputs AS inputs, outputs || ' of ' || "
        "dense_outputs AS outputs, weights, nonzero, sparsity FROM layers WHERE run_id = ? "
        "ORDER BY rowid",
        id, 1, error);
}

static bool print_for_people(sqlite3 *db, const char *id, DdError *error)
{
    Table run;
    bool ok = sql_query(db, WHOLE_RUN, json_pack("[s]", id), &run, error);
    if (ok) {
        print_facts(&run);
        print_changed_settings(&run);
    }
    ok = ok &&
         summary_print_section(
             db,
             "SELECT attempt, status, from_epoch, from_step, host, threads_used, started_at "
             "FROM attempts WHERE run_id = ? ORDER BY attempt",
             id, 2, error) &&
         print_epochs(db, id, json_integer_value(table_get(&run, 0, "retrain")) > 0, error) &&
         print_layers(db, id, error);
    ok = ok && summary_print_outcome(db, &run, error);
    table_free(&run);
    return ok;
}

static bool print_run(sqlite3 *db, const char *id, const Arguments *arguments, DdError *error)
{
    static const struct {
        const char *option, *sql;
    } VIEWS[] = {
        {"--epochs", "SELECT * FROM epochs WHERE run_id = ? ORDER BY epoch"},
        {"--scores", "SELECT * FROM scores WHERE run_id = ? ORDER BY rowid"},
        {"--attempts", "SELECT * FROM attempts WHERE run_id = ? ORDER BY attempt"},
        {"--layers", "SELECT * FROM layers WHERE run_id = ? ORDER BY rowid"},
    };
    const char *sql = WHOLE_RUN;
    for (size_t i = 0; i < COUNT_OF(VIEWS); i++) {
        if (!option_given(arguments, VIEWS[i].option))
            continue;
        if (sql != WHOLE_RUN)
            return error_set(error, DD_BAD_INPUT,
                             "give only one of --epochs, --scores, --attempts and --layers");
        sql = VIEWS[i].sql;
    }
    if (sql == WHOLE_RUN && arguments->format == FORMAT_TABLE)
        return print_for_people(db, id, error);
    return summary_print_query(db, sql, id, arguments->format, error);
}

static int show(const Arguments *arguments, DdError *error)
{
    sqlite3 *db = database_open(arguments->results, error);
    char *id = db ? query_run_id(db, arguments->words[0], error) : NULL;
    bool ok = id && print_run(db, id, arguments, error);
    free(id);
    sqlite3_close(db);
    return exit_status(ok, error);
}

static const Option OPTIONS[] = {
    {"--epochs", 0, NULL, "a row for each epoch"},
    {"--scores", 0, NULL, "a row for each test image"},
    {"--attempts", 0, NULL, "a row for each time that the run was started or resumed"},
    {"--layers", 0, NULL, "a row for each convolution of a pruned run"},
    {0},
};

const Command show_command = {
    .name = "show",
    .usage = "RUN",
    .summary = "Show a run's settings, epochs and scores",
    .details = "In a format other than table, prints the run's row of the table runs.\n",
    .min_words = 1,
    .max_words = 1,
    .options = OPTIONS,
    .prints_rows = true,
    .run = show,
};
