#include "runner/commands/removing.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "engine/support/alloc.h"
#include "runner/spec/settings.h"
#include "runner/store/query.h"

bool removing_choose(sqlite3 *db, const Arguments *arguments, Table *runs, bool *filtered,
                     DdError *error)
{
    static const char COLUMNS[] = "id, name, status";
    *runs = (Table){0};
    *filtered = true;
    for (int i = 0; i < arguments->count; i++)
        *filtered &= strpbrk(arguments->words[i], "=<>~") != NULL;
    RunQuery query = {.ids = json_array()};
    bool named = arguments->count > 0;
    for (int i = 0; named && i < arguments->count; i++) {
        char *id = query_run_id(db, arguments->words[i], error);
        named = json_array_append_new(query.ids, json_string(id)) == 0;
        free(id);
    }
    *filtered &= !named;
    bool ok = named ? query_select(db, COLUMNS, &query, runs, error)
                    : *filtered &&
                          query_runs(db, COLUMNS, arguments->words, arguments->count, runs, error);
    json_decref(query.ids);
    return ok;
}

char *removing_size(size_t bytes)
{
    static const char *const UNITS[] = {"kB", "MB", "GB", "TB"};
    double size = (double)bytes / 1000;
    size_t unit = 0;
    for (; size >= 1000 && unit + 1 < COUNT_OF(UNITS); unit++)
        size /= 1000;
    return text_format("%.1f %s", size, UNITS[unit]);
}

bool removing_confirm(const Arguments *arguments, DdError *error, const char *question, ...)
{
    if (option_given(arguments, "--yes"))
        return true;
    va_list values;
    va_start(values, question);
    vfprintf(stderr, question, values);
    va_end(values);
    fputs(" [y/N] ", stderr);
    char answer[16];
    bool answered = fgets(answer, sizeof answer, stdin) != NULL;
    if (!answered || !isatty(STDIN_FILENO))
        fputc('\n', stderr);
    if (!answered)
        return error_set(error, DD_BAD_INPUT,
                         "nothing was removed; with nobody to ask, give --yes");
    answer[strcspn(answer, " \r\n")] = '\0';
    return words_find((const char *[]){"y", "yes", NULL}, answer) >= 0 ||
           error_set(error, DD_FAILED, "nothing was removed");
}
