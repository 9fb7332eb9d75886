#include "runner/commands/summary.h"

#include "engine/support/alloc.h"
#include "engine/support/file.h"
#include "runner/launch/job.h"
#include "runner/present/message.h"
#include "runner/spec/value.h"
#include "runner/store/database.h"

bool summary_print_query(sqlite3 *db, const char *sql, const char *id, Format format,
                         DdError *error)
{
    Table rows;
    bool ok = sql_query(db, sql, json_pack("[s]", id), &rows, error);
    if (ok)
        table_print(&rows, format);
    table_free(&rows);
    return ok;
}

bool summary_print_section(sqlite3 *db, const char *sql, const char *id, size_t min_rows,
                           DdError *error)
{
    Table rows;
    bool ok = sql_query(db, sql, json_pack("[s]", id), &rows, error);
    if (ok && json_array_size(rows.rows) >= min_rows) {
        putchar('\n');
        table_print(&rows, FORMAT_TABLE);
    }
    table_free(&rows);
    return ok;
}

static json_t *metric(const Table *run, const char *prefix, const char *name)
{
    char column[DD_NAME_SIZE];
    snprintf(column, sizeof column, "%s%s", prefix, name);
    return table_get(run, 0, column);
}

void summary_print_scores(const Table *run)
{
    static const char *const METRICS[] = {"psnr",          "ssim", "ms_ssim",
                                          "ms_ssim_2dnet", "mse",  "rmse_hu"};
    Table scores = table_create((const char *[]){"test split", "input", "model", "change", NULL});
    for (size_t i = 0; i < COUNT_OF(METRICS); i++) {
        json_t *input = metric(run, "input_", METRICS[i]),
               *model = metric(run, "test_", METRICS[i]);
        if (json_is_number(model))
            json_array_append_new(scores.rows,
                                  json_pack("[s,O,O,f]", METRICS[i], input, model,
                                            json_number_value(model) - json_number_value(input)));
    }
    if (json_array_size(scores.rows)) {
        putchar('\n');
        table_print(&scores, FORMAT_TABLE);
    }
    table_free(&scores);
}

static void print_file_if_present(const Table *run, const char *label, const char *name)
{
    char *path = text_format("%s/%s", json_string_value(table_get(run, 0, "dir")), name);
    char *printable = text_printable(path);
    if (file_exists(path))
        printf("\n%s: %s\n", label, printable);
    free(printable);
    free(path);
}

#define TIME_AND_SHARE                                                                             \
    "sum(seconds) AS seconds, round(100 * sum(seconds) / (SELECT sum(seconds) FROM timings WHERE " \
    "run_id = ?1), 1) AS percent"

/* What pruning cost, and what retraining won back. */
static const char PRUNING[] =
    "WITH run AS (SELECT * FROM runs WHERE id = ?1 AND pruned_sparsity IS NOT NULL), "
    "done AS (SELECT e.* FROM run JOIN epochs AS e ON e.run_id = run.id) "
    "SELECT 'before pruning' AS validation, sparsity, val_loss AS loss, val_psnr AS psnr, "
    "val_ssim AS ssim FROM done WHERE epoch = (SELECT epochs FROM run) "
    "UNION ALL SELECT 'just after', pruned_sparsity, pruned_val_loss, pruned_val_psnr, "
    "pruned_val_ssim FROM run "
    "UNION ALL SELECT 'retrained', sparsity, val_loss, val_psnr, val_ssim FROM done "
    "WHERE phase = 'sparse' AND epoch = (SELECT epochs_done FROM run)";

bool summary_print_outcome(sqlite3 *db, const Table *run, DdError *error)
{
    static const char BY_PHASE[] = "SELECT phase, " TIME_AND_SHARE
                                   " FROM timings WHERE run_id = ?1 GROUP BY phase ORDER BY 2 DESC";
    static const char BY_KERNEL[] =
        "SELECT kernel, sum(calls) AS calls, " TIME_AND_SHARE
        ", round(nullif(sum(flops), 0) / sum(seconds) / 1e9) AS \"GFLOP/s\" FROM timings WHERE "
        "run_id = ?1 GROUP BY kernel ORDER BY 3 DESC LIMIT 15";
    const char *id = json_string_value(table_get(run, 0, "id"));
    if (!summary_print_section(db, BY_PHASE, id, 1, error) ||
        !summary_print_section(db, BY_KERNEL, id, 1, error))
        return false;
    print_file_if_present(run, "trace", DD_TRACE_FILE);
    if (!summary_print_section(db, PRUNING, id, 1, error))
        return false;
    summary_print_scores(run);
    print_file_if_present(run, "picture", DD_PICTURE_FILE);
    return true;
}

bool summary_print_run(const char *results, const char *id, Format format, DdError *error)
{
    sqlite3 *db = job_may_use_database() ? database_open(results, error)
                                         : database_of_run(results, id, error);
    Table run = {0};
    bool ok = db &&
              summary_print_query(db, "SELECT " SUMMARY_COLUMNS " FROM runs WHERE id = ?", id,
                                  format, error) &&
              sql_query(db, "SELECT * FROM runs WHERE id = ?", json_pack("[s]", id), &run, error);
    if (ok && format == FORMAT_TABLE && json_array_size(run.rows))
        ok = summary_print_outcome(db, &run, error);
    table_free(&run);
    sqlite3_close(db);
    return ok;
}
