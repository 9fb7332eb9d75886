#include "kernels/machine.h"

#include <limits.h>
#include <math.h>
#include <omp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* The rest of the first line that starts with `label`. */
static bool read_labelled(const char *path, const char *label, char *value, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, label, strlen(label)) == 0;
    fclose(file);
    if (found) {
        const char *rest = line + strlen(label);
        rest += strspn(rest, " \t:");
        snprintf(value, size, "%.*s", (int)strcspn(rest, "\n"), rest);
    }
    return found;
}

static double read_kibibytes(const char *path, const char *label, double otherwise)
{
    char text[64];
    return read_labelled(path, label, text, sizeof text) ? 1024 * strtod(text, NULL) : otherwise;
}

/* The tightest limit in this process's cgroup (version 2) and those above it. A limit is "max",
 * a number, or a quota followed by its period. */
static double cgroup_limit(const char *file_name)
{
    char group[PATH_MAX / 2];
    double tightest = INFINITY;
    if (!read_labelled("/proc/self/cgroup", "0::", group, sizeof group))
        return tightest;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char path[PATH_MAX], text[64], *rest = NULL;
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, file_name);
        if (!read_labelled(path, "", text, sizeof text))
            continue;
        double limit = strtod(text, &rest), period = strtod(rest, NULL);
        if (limit > 0)
            tightest = fmin(tightest, period > 0 ? limit / period : limit);
    }
    return tightest;
}

void machine_processor_name(char *name, size_t size)
{
    struct utsname system;
    if (!read_labelled("/proc/cpuinfo", "model name", name, size))
        snprintf(name, size, "%s", uname(&system) == 0 ? system.machine : "unknown");
}

int machine_usable_cores(void)
{
    /* Asked once, since the oneDNN kernels later change OpenMP's answer. */
    static int cores;
    if (!cores)
        cores = (int)fmin(omp_get_max_threads(), ceil(cgroup_limit("cpu.max")));
    return cores;
}

size_t machine_available_bytes(void)
{
    double unknown = (double)(SIZE_MAX / 2);
    return (size_t)fmin(read_kibibytes("/proc/meminfo", "MemAvailable", unknown),
                        cgroup_limit("memory.max"));
}

/* Not getrusage, whose peak includes that of the process that forked this one. */
size_t machine_peak_resident_bytes(void)
{
    return (size_t)read_kibibytes("/proc/self/status", "VmHWM", 0);
}
