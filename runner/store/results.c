#include "runner/store/results.h"

#include <string.h>
#include <unistd.h>

#include "engine/support/alloc.h"

enum { ID_DIGITS = 12 };

char *results_locate(const char *option)
{
    const char *chosen = option ? option : getenv("DDRUN_RESULTS");
    if (!chosen || !*chosen)
        chosen = "results";
    char *resolved = realpath(chosen, NULL);
    if (resolved)
        return resolved;
    char *working = chosen[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = working ? text_format("%s/%s", working, chosen) : text_copy(chosen);
    free(working);
    return absolute;
}

char *results_run_dir(const char *results, const char *id)
{
    return text_format("%s/runs/%s", results, id);
}

char *results_run_id_among(const Listing *ids, const char *identity, bool again)
{
    size_t first = 0;
    for (size_t end = ids->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (strncmp(ids->names[middle], identity, ID_DIGITS) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    long latest = 0;
    for (size_t i = first; i < ids->count && strncmp(ids->names[i], identity, ID_DIGITS) == 0;
         i++) {
        const char *id = ids->names[i];
        long repeat =
            id[ID_DIGITS] == '-' ? strtol(id + ID_DIGITS + 1, NULL, 10) : id[ID_DIGITS] == '\0';
        latest = repeat > latest ? repeat : latest;
    }
    long repeat = latest + again;
    return repeat > 1 ? text_format("%.*s-%ld", ID_DIGITS, identity, repeat)
                      : text_format("%.*s", ID_DIGITS, identity);
}

char *results_run_id(const char *results, const char *identity, bool again)
{
    char *runs = results_run_dir(results, "");
    Listing ids;
    DdError ignored; /* before the first run there is no folder */
    folder_list(runs, &ids, &ignored);
    char *id = results_run_id_among(&ids, identity, again);
    listing_free(&ids);
    free(runs);
    return id;
}
