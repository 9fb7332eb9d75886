/* Lists of what folders hold. */
#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"

void listing_add(Listing *listing, const char *name)
{
    *ARRAY_PUSH(listing->names, listing->count) = text_copy(name);
}

void listing_free(Listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free(listing->names);
    *listing = (Listing){0};
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool folder_list(const char *path, Listing *listing, DdError *error)
{
    *listing = (Listing){0};
    DIR *folder = opendir(path);
    if (!folder)
        return error_set(error, DD_BAD_INPUT, "%s: cannot list: %s", path, strerror(errno));
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            listing_add(listing, entry->d_name);
    closedir(folder);
    if (listing->count)
        qsort(listing->names, listing->count, sizeof *listing->names, compare_names);
    return true;
}

/* The folders above the one being listed, to which a link may lead back. */
typedef struct Trail {
    struct stat folder;
    const struct Trail *above;
} Trail;

static bool is_on_trail(const struct stat *folder, const Trail *trail)
{
    while (trail &&
           (trail->folder.st_dev != folder->st_dev || trail->folder.st_ino != folder->st_ino))
        trail = trail->above;
    return trail;
}

static bool walk(const char *path, size_t root_length, const Trail *above, Listing *paths,
                 DdError *error)
{
    Trail trail = {.above = above};
    bool is_folder = stat(path, &trail.folder) == 0 && S_ISDIR(trail.folder.st_mode);
    if (above && !is_folder) {
        listing_add(paths, path + root_length + 1);
        return true;
    }
    if (is_on_trail(&trail.folder, above))
        return true;
    Listing listing;
    bool ok = folder_list(path, &listing, error);
    for (size_t i = 0; ok && i < listing.count; i++) {
        char *entry = text_format("%s/%s", path, listing.names[i]);
        /* At the top of a disk, and only root may list it. */
        ok = strcmp(listing.names[i], "lost+found") == 0 ||
             walk(entry, root_length, &trail, paths, error);
        free(entry);
    }
    listing_free(&listing);
    return ok;
}

bool folder_walk(const char *folder, Listing *paths, DdError *error)
{
    *paths = (Listing){0};
    return walk(folder, strlen(folder), NULL, paths, error);
}
