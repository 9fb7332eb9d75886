#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Through the sanitizers' stream, which stays open when libFuzzer closes standard error. */
void fuzz_fail(const char *condition, const char *file, int line)
{
    __sanitizer_report_error_summary(text_format("%s:%d: false: %s", file, line, condition));
    abort();
}

bool fuzz_outcome(bool ok, const DdError *error)
{
    fuzz_require(ok || (error->status != DD_OK && error->message[0]));
    return ok;
}

char *fuzz_text(const uint8_t *data, size_t size)
{
    return strndup((const char *)data, size);
}

static char folder[PATH_MAX];

static int remove_inner(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return place->level > 0 ? remove(path) : 0;
}

static void remove_folder(void)
{
    rmdir(fuzz_empty_folder());
}

const char *fuzz_empty_folder(void)
{
    if (!folder[0]) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/ddrun-fuzz-XXXXXX", parent ? parent : "/tmp");
        fuzz_require(mkdtemp(folder));
        atexit(remove_folder);
    }
    fuzz_require(nftw(folder, remove_inner, 4, FTW_DEPTH | FTW_PHYS) == 0);
    return folder;
}

const char *fuzz_append(const char *name, const void *data, size_t size)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    fuzz_require(descriptor >= 0 && file_write_all(descriptor, data, size));
    close(descriptor);
    return path;
}

Bytes fuzz_frame_tensors(const uint8_t *data, size_t size, size_t leading_bytes)
{
    const uint8_t *newline = memchr(data, '\n', size);
    uint64_t header_bytes = newline ? (size_t)(newline + 1 - data) : size;
    Bytes file = {.size = leading_bytes + sizeof header_bytes + size};
    file.data = alloc_zeroed(file.size, 1);
    memcpy(file.data + leading_bytes, &header_bytes, sizeof header_bytes);
    memcpy(file.data + leading_bytes + sizeof header_bytes, data, size);
    return file;
}
