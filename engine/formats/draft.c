#include "engine/formats/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"
#include "engine/support/fingerprint.h"
#include "engine/support/path.h"

/* A hash, since the name itself may already be as long as a name can be. */
char *draft_name(const char *path)
{
    const char *name = path_name(path);
    char hash[DD_FINGERPRINT_SIZE];
    fingerprint_of(name, strlen(name), hash);
    return text_format("%.*s.ddrun-%.16s.partial", (int)(name - path), path, hash);
}

bool draft_fail(const char *path, DdError *error)
{
    return error_set(error, DD_FAILED, "%s: cannot write: %s", path, strerror(errno ? errno : EIO));
}

bool draft_write(FILE *draft, const void *data, size_t size, const char *path, DdError *error)
{
    return fwrite(data, 1, size, draft) == size || draft_fail(path, error);
}

bool draft_publish(const char *path, DdError *error)
{
    char *draft = draft_name(path);
    int descriptor = open(draft, O_WRONLY | O_CLOEXEC);
    bool ok = (descriptor >= 0 && fsync(descriptor) == 0 && rename(draft, path) == 0) ||
              draft_fail(path, error);
    if (descriptor >= 0)
        close(descriptor);
    if (ok)
        file_sync_name(path);
    else
        unlink(draft);
    free(draft);
    return ok;
}

void draft_discard(const char *path)
{
    char *draft = draft_name(path);
    unlink(draft);
    free(draft);
}
