/* The input is a run's journals. A line that starts with '{' or '[' gets its checksum, an empty one
 * starts the next attempt's file, and any other is written as it stands. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "runner/store/history.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_ATTEMPTS = 4 };

static void write_journals(const uint8_t *line, const uint8_t *file_end)
{
    for (int attempt = 1; line < file_end;) {
        const uint8_t *newline = memchr(line, '\n', (size_t)(file_end - line));
        size_t length = (size_t)((newline ? newline : file_end) - line);
        attempt += length == 0 && attempt < MAX_ATTEMPTS;
        char *name = history_journal_path(".", attempt), checksum[32];
        if (*line == '{' || *line == '[') {
            snprintf(checksum, sizeof checksum, "%016" PRIx64 " ", XXH3_64bits(line, length));
            fuzz_append(name, checksum, strlen(checksum));
        }
        length += newline != NULL;
        fuzz_append(name, line, length);
        line += length;
        free(name);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* A journal may name a Slurm job, and no real cluster is to be asked about it. */
    const char *dir = fuzz_empty_folder();
    setenv("PATH", dir, true);
    write_journals(data, data + size);

    History history;
    DdError error = {0};
    if (fuzz_outcome(history_read(dir, &history, &error), &error)) {
        fuzz_require(history_status(&history));
        fuzz_require(json_is_array(history.attempts) && json_is_array(history.epochs));
    }
    history_free(&history);
    return 0;
}
