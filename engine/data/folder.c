#include "engine/data/folder.h"

#include <string.h>
#include <strings.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"

static const char *const DOSE_FOLDERS[DOSE_COUNT] = {"LQ", "HQ"};

/* The images of one dose, sorted by their names without the extension. */
typedef struct {
    char *path;
    Listing files;
} DoseFolder;

static bool is_tiff_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && (strcasecmp(dot, ".tif") == 0 || strcasecmp(dot, ".tiff") == 0);
}

static int compare_stems(const void *left, const void *right)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    size_t a_length = (size_t)(strrchr(a, '.') - a), b_length = (size_t)(strrchr(b, '.') - b);
    int order = memcmp(a, b, a_length < b_length ? a_length : b_length);
    return order ? order : (a_length > b_length) - (a_length < b_length);
}

static bool list_images(DoseFolder *folder, const DdObserver *observer, DdError *error)
{
    Listing all, *files = &folder->files;
    if (!folder_list(folder->path, &all, error))
        return false;
    const char *stray = NULL;
    for (size_t i = 0; i < all.count; i++)
        if (is_tiff_name(all.names[i]))
            *ARRAY_PUSH(files->names, files->count) = text_copy(all.names[i]);
        else
            stray = all.names[i];
    size_t kept = files->count;
    if (stray)
        observer_say(observer, DD_NOTE, "%s: skipping %zu not named .tif or .tiff, such as '%s'",
                     folder->path, all.count - kept, stray);
    listing_free(&all);

    if (kept)
        qsort(files->names, kept, sizeof *files->names, compare_stems);
    for (size_t i = 1; i < kept; i++)
        if (compare_stems(&files->names[i - 1], &files->names[i]) == 0)
            return error_set(error, DD_BAD_INPUT,
                             "%s: '%s' and '%s' would pair with the same file; remove one",
                             folder->path, files->names[i - 1], files->names[i]);
    return true;
}

static bool check_partners(const DoseFolder folders[DOSE_COUNT], const char *split_path,
                           DdError *error)
{
    enum { MAX_NAMED = 5 };
    char lonely[sizeof error->message] = "";
    size_t total = 0;
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        const Listing *ours = &folders[dose].files, *theirs = &folders[!dose].files;
        int named = 0;
        for (size_t i = 0; i < ours->count; i++) {
            if (theirs->count && bsearch(&ours->names[i], theirs->names, theirs->count,
                                         sizeof *theirs->names, compare_stems))
                continue;
            size_t used = strlen(lonely);
            if (named++ < MAX_NAMED)
                snprintf(lonely + used, sizeof lonely - used, "%s%s/%s", used ? ", " : "",
                         DOSE_FOLDERS[dose], ours->names[i]);
            else if (named == MAX_NAMED + 1)
                snprintf(lonely + used, sizeof lonely - used, ", ...");
            total++;
        }
    }
    return total == 0 ||
           error_set(error, DD_BAD_INPUT,
                     "%s: LQ and HQ files are paired by name, and %zu %s no partner: %s",
                     split_path, total, total == 1 ? "has" : "have", lonely);
}

static bool split_is_full(const Dataset *dataset, SplitId split)
{
    return dataset->config.limit && dataset->splits[split].count >= (size_t)dataset->config.limit;
}

static bool add_pages(Dataset *dataset, SplitId split, const char *name, char *const paths[],
                      TiffPage *const pages[], size_t count, DdError *error)
{
    for (size_t i = 0; i < count && !split_is_full(dataset, split); i++) {
        const TiffPage *low = &pages[DOSE_LOW][i], *full = &pages[DOSE_FULL][i];
        if (low->rows != full->rows || low->cols != full->cols)
            return error_set(error, DD_BAD_INPUT,
                             "%s is %ld x %ld, but its partner %s is %ld x %ld", paths[DOSE_LOW],
                             low->rows, low->cols, paths[DOSE_FULL], full->rows, full->cols);
        *ARRAY_PUSH(dataset->slices, dataset->count) = (Slice){
            .name = count == 1 ? text_copy(name) : text_format("%s#%zu", name, i + 1),
            .split = split,
            .index = dataset->splits[split].count++,
            .rows = low->rows,
            .cols = low->cols,
            .scans = {{.path = text_copy(paths[DOSE_LOW]), .page = *low},
                      {.path = text_copy(paths[DOSE_FULL]), .page = *full}},
        };
    }
    return true;
}

static bool add_pair(Dataset *dataset, SplitId split, const DoseFolder folders[DOSE_COUNT],
                     size_t file, DdError *error)
{
    char *paths[DOSE_COUNT];
    TiffPage *pages[DOSE_COUNT] = {0};
    size_t counts[DOSE_COUNT] = {0};
    bool ok = true;
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        paths[dose] = text_format("%s/%s", folders[dose].path, folders[dose].files.names[file]);
        ok = ok && tiff_list_pages(paths[dose], &pages[dose], &counts[dose], error);
    }
    if (ok && counts[DOSE_LOW] != counts[DOSE_FULL])
        ok = error_set(error, DD_BAD_INPUT, "%s has %zu slices, but its partner %s has %zu",
                       paths[DOSE_LOW], counts[DOSE_LOW], paths[DOSE_FULL], counts[DOSE_FULL]);
    ok = ok && add_pages(dataset, split, folders[DOSE_LOW].files.names[file], paths, pages,
                         counts[DOSE_LOW], error);
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        free(paths[dose]);
        free(pages[dose]);
    }
    return ok;
}

static bool list_pairs(Dataset *dataset, const char *split_path, SplitId split,
                       const DdObserver *observer, DdError *error)
{
    DoseFolder folders[DOSE_COUNT] = {0};
    bool ok = true;
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        folders[dose].path = text_format("%s/%s", split_path, DOSE_FOLDERS[dose]);
        if (ok && !file_exists(folders[dose].path))
            ok = error_set(error, DD_BAD_INPUT,
                           "%s: no such folder; data.dir must hold train/LQ, train/HQ, val/LQ and "
                           "val/HQ, and may hold test/LQ and test/HQ",
                           folders[dose].path);
        ok = ok && list_images(&folders[dose], observer, error);
    }
    ok = ok && check_partners(folders, split_path, error);
    size_t files = folders[DOSE_LOW].files.count;
    if (ok && files == 0 && split != SPLIT_TEST)
        ok = error_set(error, DD_BAD_INPUT, "%s: has no TIFF files", folders[DOSE_LOW].path);
    for (size_t file = 0; ok && file < files && !split_is_full(dataset, split); file++)
        ok = add_pair(dataset, split, folders, file, error);
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        free(folders[dose].path);
        listing_free(&folders[dose].files);
    }
    return ok;
}

bool folder_list_split(Dataset *dataset, const char *dir, SplitId split, const DdObserver *observer,
                       DdError *error)
{
    if (!file_exists(dir))
        return error_set(error, DD_BAD_INPUT, "data.dir: %s: no such folder", dir);
    char *split_path = text_format("%s/%s", dir, SPLIT_NAMES[split]);
    bool omitted = split == SPLIT_TEST && !file_exists(split_path);
    if (omitted)
        observer_say(observer, DD_NOTE, "%s: no such folder, so there will be no test scores",
                     split_path);
    bool ok = omitted || list_pairs(dataset, split_path, split, observer, error);
    free(split_path);
    return ok;
}
