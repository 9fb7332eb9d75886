#include "runner/commands/command.h"
#include "runner/commands/summary.h"
#include "runner/present/message.h"
#include "runner/store/database.h"
#include "runner/store/query.h"

static int ls(const Arguments *arguments, DdError *error)
{
    /* Programs read CSV and JSON, and are better served by every column. */
    bool all = option_given(arguments, "--all") || arguments->format == FORMAT_CSV ||
               arguments->format == FORMAT_JSON;
    sqlite3 *db = database_open(arguments->results, error);
    Table runs = {0};
    bool ok = db && query_runs(db, all ? "*" : SUMMARY_COLUMNS, arguments->words, arguments->count,
                               &runs, error);
    if (ok && json_array_size(runs.rows) == 0 && arguments->format == FORMAT_TABLE)
        message_line("no runs%s in %s", arguments->count ? " match" : "", arguments->results);
    else if (ok)
        table_print(&runs, arguments->format);
    table_free(&runs);
    sqlite3_close(db);
    return exit_status(ok, error);
}

static const Option OPTIONS[] = {
    {"--all", 0, NULL, "every column"},
    {0},
};

const Command ls_command = {
    .name = "ls",
    .usage = "[FILTER ...]",
    .summary = "List runs, oldest first",
    .details = "A filter compares a setting or a column of the table runs, with one of\n"
               "= != < <= > >=, as in: ddrun ls residual=true 'test_psnr>40' status!=finished\n"
               "CSV and JSON have every column.\n",
    .max_words = ANY_NUMBER,
    .options = OPTIONS,
    .prints_rows = true,
    .run = ls,
};
