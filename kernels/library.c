#include "kernels/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void *open_file(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* Only Python knows where its packages are, among virtual environments, conda and pyenv. */
static void *open_from_wheel(const LibraryName *name)
{
    const char *command = "python3 -c 'import sys; print(*sys.path, sep=chr(10))' 2>/dev/null";
    FILE *python = popen(command, "re"); /* NOLINT(cert-env33-c): a fixed command */
    void *library = NULL;
    for (char folder[PATH_MAX], path[2 * PATH_MAX];
         python && fgets(folder, sizeof folder, python);) {
        snprintf(path, sizeof path, "%.*s/%s/%s", (int)strcspn(folder, "\n"), folder, name->wheel,
                 name->file);
        if (!library && folder[0] == '/')
            library = open_file(path);
    }
    if (python)
        pclose(python);
    return library;
}

void *library_open(const LibraryName *name, char *reason, size_t reason_size)
{
    const char *chosen = getenv(name->variable);
    if (chosen && *chosen) {
        char path[PATH_MAX];
        struct stat status;
        int is_folder = stat(chosen, &status) == 0 && S_ISDIR(status.st_mode);
        snprintf(path, sizeof path, "%s%s%s", chosen, is_folder ? "/" : "",
                 is_folder ? name->file : "");
        void *library = open_file(path);
        if (!library)
            snprintf(reason, reason_size, "%s: %s", name->variable, dlerror());
        return library;
    }
    void *library = open_file(name->file);
    if (!library)
        library = open_from_wheel(name);
    if (!library)
        snprintf(reason, reason_size,
                 "%s is not on the loader's path or among python3's packages; set %s to its folder",
                 name->file, name->variable);
    return library;
}
