#include "engine/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/support/alloc.h"

FILE *bytes_open(Bytes *bytes)
{
    FILE *stream = open_memstream(&bytes->data, &bytes->size);
    if (!stream)
        abort();
    return stream;
}

static int read_to_end(int descriptor, size_t expected, size_t max_bytes, Bytes *bytes)
{
    size_t capacity = 0;
    for (;;) {
        if (expected > max_bytes || bytes->size > max_bytes)
            return EFBIG;
        if (bytes->size + 1 >= capacity) {
            capacity = capacity ? 2 * capacity : expected + 4096;
            char *grown = realloc(bytes->data, capacity);
            if (!grown)
                return ENOMEM;
            bytes->data = grown;
        }
        ssize_t count = read(descriptor, bytes->data + bytes->size, capacity - bytes->size - 1);
        if (count < 0 && errno != EINTR)
            return errno;
        bytes->size += count > 0 ? (size_t)count : 0;
        bytes->data[bytes->size] = '\0';
        if (count == 0)
            return 0;
    }
}

bool file_read(const char *path, size_t max_bytes, Bytes *bytes, DdError *error)
{
    *bytes = (Bytes){0};
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_set(error, DD_BAD_INPUT, "%s: cannot read: %s", path, strerror(errno));
    size_t expected = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    int failure = read_to_end(descriptor, expected, max_bytes, bytes);
    close(descriptor);
    if (!failure && bytes->data)
        return true;
    free(bytes->data);
    *bytes = (Bytes){0};
    if (failure == EFBIG)
        return error_set(error, DD_BAD_INPUT, "%s: larger than the limit of %zu MiB", path,
                         max_bytes >> 20);
    return error_set(error, DD_BAD_INPUT, "%s: cannot read: %s", path, strerror(failure));
}

bool file_write_all(int descriptor, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

void file_sync_name(const char *path)
{
    char *copy = text_copy(path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Some network file systems refuse this; their renames are durable without it. */
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    free(copy);
}

static bool write_synced(const char *path, const Bytes *bytes)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return false;
    bool written = file_write_all(descriptor, bytes->data, bytes->size) && fsync(descriptor) == 0;
    int reason = errno;
    if (close(descriptor) != 0 && written)
        return false;
    errno = reason;
    return written;
}

bool file_replace(const char *path, const char *backup, const Bytes *bytes, DdError *error)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return error_set(error, DD_FAILED, "%s: cannot write: it is not a regular file", path);

    /* A fixed name, so that what a killed writer leaves is reused instead of piling up. */
    char *partial = text_format("%s.partial", path);
    bool ok = write_synced(partial, bytes) && (!backup || !exists || rename(path, backup) == 0) &&
              rename(partial, path) == 0;
    if (ok) {
        file_sync_name(path);
    } else {
        error_format(error, DD_FAILED, "%s: cannot write: %s", path, strerror(errno));
        unlink(partial);
    }
    free(partial);
    return ok;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool folder_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool folder_create(const char *path, DdError *error)
{
    char *prefix = text_format("%s/", path);
    bool ok = true;
    for (char *slash = strchr(prefix + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, 0777) == 0)
            file_sync_name(prefix);
        else if (errno != EEXIST)
            ok = error_set(error, DD_FAILED, "%s: cannot create: %s", prefix, strerror(errno));
        *slash = '/';
    }
    free(prefix);
    return ok;
}

bool folder_create_for(const char *path, DdError *error)
{
    char *copy = text_copy(path);
    bool ok = folder_create(dirname(copy), error);
    free(copy);
    return ok;
}
