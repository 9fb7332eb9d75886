#include "runner/store/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"
#include "runner/spec/value.h"

json_t *owner_self(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    Bytes boot;
    DdError ignored;
    if (file_read("/proc/sys/kernel/random/boot_id", 128, &boot, &ignored))
        boot.data[strcspn(boot.data, "\n")] = '\0';
    json_t *owner = json_pack("{s:o, s:o, s:i}", "host", value_of_text(host), "boot",
                              value_of_text(boot.data ? boot.data : ""), "pid", (int)getpid());
    free(boot.data);
    return owner;
}

static OwnerState state_by_lock(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return OWNER_ELSEWHERE;
    OwnerState state = OWNER_GONE;
    if (flock(descriptor, LOCK_SH | LOCK_NB) != 0)
        state = errno == EWOULDBLOCK ? OWNER_ALIVE : OWNER_ELSEWHERE;
    close(descriptor);
    return state;
}

OwnerState owner_state(const json_t *owner, const char *locked_path)
{
    json_t *self = owner_self();
    bool same_host = strcmp(field_text(owner, "host"), field_text(self, "host")) == 0;
    bool same_boot = strcmp(field_text(owner, "boot"), field_text(self, "boot")) == 0;
    bool same_kernel = same_boot && (same_host || *field_text(self, "boot"));
    json_decref(self);

    if (!same_kernel)
        return same_host ? OWNER_GONE : OWNER_ELSEWHERE; /* the same host, so it has restarted */
    OwnerState state = locked_path ? state_by_lock(locked_path) : OWNER_ELSEWHERE;
    if (state != OWNER_ELSEWHERE || !same_host)
        return state;
    pid_t pid = (pid_t)json_integer_value(json_object_get(owner, "pid"));
    return pid > 0 && (kill(pid, 0) == 0 || errno == EPERM) ? OWNER_ALIVE : OWNER_GONE;
}
