#include "engine/slices/layout.h"

#include <string.h>

#include "engine/data/spelling.h"
#include "engine/support/alloc.h"

static const char *const DOSE_SPELLINGS[DOSE_COUNT] = {
    "lq low ld ldct qd quarter noisy input *lowdose *quarterdose *lowquality",
    "hq high hd hdct fd fdct nd ndct full clean target gt *fulldose *highdose *normaldose "
    "*highquality"};

/* The folders in a path that give its split and its dose. */
typedef struct {
    int split, dose;
    const char *split_folder, *dose_folder;
} Meaning;

static Meaning interpret(const char *path)
{
    Meaning meaning = {.split = -1, .dose = -1};
    for (const char *folder = path, *end; (end = strchr(folder, '/')); folder = end + 1) {
        int split = split_named(folder, (size_t)(end - folder));
        int dose = spelling_find(folder, (size_t)(end - folder), DOSE_SPELLINGS, DOSE_COUNT);
        if (split >= 0 && meaning.split < 0) {
            meaning.split = split;
            meaning.split_folder = folder;
        } else if (dose >= 0) { /* the deepest, as a whole study may be called low-dose */
            meaning.dose = dose;
            meaning.dose_folder = folder;
        }
    }
    return meaning;
}

static void shelve(Layout *layout, const char *dir, const char *path, const Meaning *meaning)
{
    Shelf *shelf = &layout->shelves[layout->unsplit ? SPLIT_TRAIN : meaning->split][meaning->dose];
    char *name = text_copy(path), *end = name;
    size_t leading = 0;
    for (const char *part = path; *part;) {
        size_t length = strcspn(part, "/");
        length += part[length] == '/';
        if (part != meaning->split_folder && part != meaning->dose_folder)
            end = mempcpy(end, part, length);
        else if (end == name)
            leading += length;
        part += length;
    }
    *end = '\0';
    if (!shelf->folder)
        shelf->folder =
            leading ? text_format("%s/%.*s", dir, (int)leading - 1, path) : text_copy(dir);
    listing_add(&shelf->paths, path);
    *ARRAY_PUSH(shelf->names.names, shelf->names.count) = name;
}

static bool read_any(Layout *layout, const char *dir, const DdObserver *observer, DdError *error)
{
    Listing paths;
    bool ok = folder_walk(dir, &paths, error);
    layout->unsplit = true;
    for (size_t i = 0; ok && i < paths.count && layout->unsplit; i++) {
        Meaning meaning = interpret(paths.names[i]);
        layout->unsplit = meaning.dose < 0 || meaning.split < 0;
    }
    size_t outside = 0;
    const char *example = NULL;
    for (size_t i = 0; ok && i < paths.count; i++) {
        Meaning meaning = interpret(paths.names[i]);
        if (meaning.dose >= 0 && (layout->unsplit || meaning.split >= 0))
            shelve(layout, dir, paths.names[i], &meaning);
        else if (strchr(paths.names[i], '/') && !outside++)
            example = paths.names[i];
    }
    if (example && layout_has(layout, DOSE_LOW))
        observer_say(observer, DD_NOTE, "%s: skipping %zu outside the %s folders, such as '%s'",
                     dir, outside, layout->unsplit ? "LQ and HQ" : "splits' LQ and HQ", example);
    listing_free(&paths);
    return ok;
}

int compare_stems(const char *a, const char *b)
{
    size_t a_length = image_stem_length(a), b_length = image_stem_length(b);
    int order = memcmp(a, b, a_length < b_length ? a_length : b_length);
    return order ? order : (a_length > b_length) - (a_length < b_length);
}

static int compare_listed_stems(const void *a, const void *b)
{
    return compare_stems(*(char *const *)a, *(char *const *)b);
}

static bool is_tiff_name(const char *name)
{
    return image_format_by_name(name) == IMAGE_TIFF;
}

static bool has_tiff_files(const char *dir, SplitId split, Dose dose)
{
    char *folder = text_format("%s/%s/%s", dir, SPLIT_NAMES[split], DOSE_NAMES[dose]);
    Listing listing;
    DdError ignored;
    bool found = false;
    folder_list(folder, &listing, &ignored);
    for (size_t i = 0; i < listing.count && !found; i++)
        found = is_tiff_name(listing.names[i]);
    listing_free(&listing);
    free(folder);
    return found;
}

/* TIFF files exclude all else from their folder, and none is taken from a folder below. */
static bool read_plain_shelf(Layout *layout, const char *dir, SplitId split, Dose dose,
                             const DdObserver *observer, DdError *error)
{
    Shelf *shelf = &layout->shelves[split][dose];
    shelf->folder = text_format("%s/%s/%s", dir, SPLIT_NAMES[split], DOSE_NAMES[dose]);
    bool only_tiff = has_tiff_files(dir, split, dose);
    Listing all;
    bool ok = (only_tiff ? folder_list : folder_walk)(shelf->folder, &all, error);
    if (all.count)
        qsort(all.names, all.count, sizeof *all.names, compare_listed_stems);
    const char *stray = NULL;
    for (size_t i = 0; i < all.count; i++) {
        if (is_tiff_name(all.names[i]) != only_tiff) {
            stray = all.names[i];
            continue;
        }
        listing_add(&shelf->names, all.names[i]);
        *ARRAY_PUSH(shelf->paths.names, shelf->paths.count) =
            text_format("%s/%s/%s", SPLIT_NAMES[split], DOSE_NAMES[dose], all.names[i]);
    }
    if (stray)
        observer_say(observer, DD_NOTE, "%s: skipping %zu %s, such as '%s'", shelf->folder,
                     all.count - shelf->names.count,
                     only_tiff ? "not named .tif or .tiff" : "in folders, as train/LQ has none",
                     stray);
    listing_free(&all);
    return ok;
}

static void warn_of_unused_test(const char *dir, const DdObserver *observer)
{
    Listing top;
    DdError ignored;
    folder_list(dir, &top, &ignored);
    for (size_t i = 0; i < top.count; i++)
        if (split_named(top.names[i], strlen(top.names[i])) == SPLIT_TEST)
            observer_say(observer, DD_WARNING,
                         "%s/%s: is not used; beside train and val of TIFF files, name it test",
                         dir, top.names[i]);
    listing_free(&top);
}

/* Run identities rest on what this layout takes in, so no other spelling or format may join it. */
static bool read_plain(Layout *layout, const char *dir, const DdObserver *observer, DdError *error)
{
    char *test = text_format("%s/%s", dir, SPLIT_NAMES[SPLIT_TEST]);
    SplitId end = file_exists(test) ? SPLIT_COUNT : SPLIT_TEST;
    free(test);
    if (end == SPLIT_TEST)
        warn_of_unused_test(dir, observer);
    bool ok = true;
    for (SplitId split = SPLIT_TRAIN; split < end; split++)
        for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++)
            ok = ok && read_plain_shelf(layout, dir, split, dose, observer, error);
    return ok;
}

static bool is_plain(const char *dir)
{
    char *test = text_format("%s/%s", dir, SPLIT_NAMES[SPLIT_TEST]);
    bool plain = true;
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        char *folder = text_format("%s/%s", test, DOSE_NAMES[dose]);
        plain = plain && has_tiff_files(dir, SPLIT_TRAIN, dose) &&
                has_tiff_files(dir, SPLIT_VAL, dose) && (!file_exists(test) || file_exists(folder));
        free(folder);
    }
    free(test);
    return plain;
}

bool layout_read(Layout *layout, const char *dir, const DdObserver *observer, DdError *error)
{
    *layout = (Layout){0};
    if (!file_exists(dir))
        return error_set(error, DD_BAD_INPUT, "data.dir: %s: no such folder", dir);
    layout->plain = is_plain(dir);
    return (layout->plain ? read_plain : read_any)(layout, dir, observer, error);
}

bool layout_has(const Layout *layout, Dose dose)
{
    size_t count = 0;
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        count += layout->shelves[split][dose].paths.count;
    return count > 0;
}

void layout_free(Layout *layout)
{
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
            Shelf *shelf = &layout->shelves[split][dose];
            free(shelf->folder);
            listing_free(&shelf->paths);
            listing_free(&shelf->names);
        }
    *layout = (Layout){0};
}
