#include "engine/slices/folder.h"

#include <string.h>
#include <xxhash.h>

#include "engine/slices/layout.h"
#include "engine/slices/pairing.h"
#include "engine/support/alloc.h"
#include "engine/support/fingerprint.h"

static bool open_shelf(Catalog *catalog, const Shelf *shelf, size_t most, const char *dir,
                       int threads, const DdObserver *observer, DdError *error)
{
    Listing paths = {shelf->paths.names, shelf->paths.count < most ? shelf->paths.count : most};
    catalog->files = alloc_zeroed(paths.count, sizeof(ImageFile *));
    catalog->file_count = paths.count;
    if (!catalog_open_files(dir, &paths, catalog->files, threads, error))
        return false;
    for (size_t i = 0; i < paths.count; i++) {
        /* Among LQ or HQ it was meant as a slice. */
        if (catalog->files[i]->format == IMAGE_TIFF && !catalog->files[i]->count)
            return error_set(error, DD_BAD_INPUT, "%s: is a colour image; save it as greyscale",
                             catalog->files[i]->path);
        free(catalog->files[i]->name);
        catalog->files[i]->name = text_copy(shelf->names.names[i]);
    }
    catalog_gather(catalog, catalog->files, paths.count, shelf->folder, observer);
    return true;
}

/* How many of each shelf's files to open. With data.limit, a plain split needs only its first. */
static size_t files_needed(const Dataset *dataset, const Layout *layout, SplitId split)
{
    const Listing *low = &layout->shelves[split][DOSE_LOW].names;
    const Listing *full = &layout->shelves[split][DOSE_FULL].names;
    bool enough = dataset->config.limit && layout->plain && low->count == full->count;
    for (size_t i = 0; enough && i < low->count; i++)
        enough = image_format_by_name(low->names[i]) == IMAGE_TIFF &&
                 compare_stems(low->names[i], full->names[i]) == 0;
    return enough ? (size_t)dataset->config.limit : SIZE_MAX;
}

static bool fail_for_lack(const Layout *layout, const char *dir, SplitId split, Dose dose,
                          DdError *error)
{
    const char *folder = layout->shelves[split][dose].folder;
    if (folder)
        return error_set(error, DD_BAD_INPUT, "%s: has no CT in TIFF, PNG, DICOM or NIfTI", folder);
    return error_set(error, DD_BAD_INPUT,
                     "%s/%s%s%s: no such folder, or it is empty; data.dir must hold train/LQ, "
                     "train/HQ, val/LQ and val/HQ, and may hold test/LQ and test/HQ; or else only "
                     "LQ and HQ, which are then split by patient",
                     dir, layout->unsplit ? "" : SPLIT_NAMES[split], layout->unsplit ? "" : "/",
                     DOSE_NAMES[dose]);
}

static bool pair_split(Dataset *dataset, const Layout *layout, const char *dir, SplitId split,
                       Pairing *pairing, int threads, const DdObserver *observer, DdError *error)
{
    Catalog *catalogs = dataset->catalogs[split];
    size_t most = files_needed(dataset, layout, split);
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        if (!open_shelf(&catalogs[dose], &layout->shelves[split][dose], most, dir, threads,
                        observer, error))
            return false;
        if (!catalogs[dose].count && split != SPLIT_TEST)
            return fail_for_lack(layout, dir, split, dose, error);
    }
    char *place = layout->unsplit ? text_copy(dir) : text_format("%s/%s", dir, SPLIT_NAMES[split]);
    bool ok = pairing_make(pairing, catalogs, place, observer, error);
    if (ok && !pairing->count)
        observer_say(observer, DD_NOTE, "%s: %s, so there will be no test scores", place,
                     file_exists(place) ? "has no slices" : "no such folder");
    free(place);
    return ok;
}

static void add_slice(Dataset *dataset, SplitId split, const Pair *pair)
{
    const Frame *low = pair->frames[DOSE_LOW], *full = pair->frames[DOSE_FULL];
    if (dataset->config.limit && dataset->splits[split].count >= (size_t)dataset->config.limit)
        return;
    *ARRAY_PUSH(dataset->slices, dataset->count) = (Slice){
        .name = frame_name(low),
        .split = split,
        .index = dataset->splits[split].count++,
        .series = pair->series,
        .rows = low->rows,
        .cols = low->cols,
        .scans = {{.path = low->file->path, .frame = low},
                  {.path = full->file->path, .frame = full}},
    };
}

static uint64_t lot_of(const Pair *pair, int64_t seed)
{
    return XXH3_64bits_withSeed(&pair->series->patient, sizeof(uint64_t), (uint64_t)seed);
}

/* Each patient's, in rising order. Returns how many. */
static size_t draw_lots(const Pairing *pairing, int64_t seed, uint64_t *lots)
{
    for (size_t i = 0; i < pairing->count; i++)
        lots[i] = lot_of(&pairing->pairs[i], seed);
    qsort(lots, pairing->count, sizeof *lots, compare_hashes);
    size_t patients = 0;
    for (size_t i = 0; i < pairing->count; i++)
        if (!patients || lots[i] != lots[patients - 1])
            lots[patients++] = lots[i];
    return patients;
}

static bool split_by_patient(Dataset *dataset, const Pairing *pairing, const char *dir,
                             const DdObserver *observer, DdError *error)
{
    int64_t seed = dataset->config.seed;
    uint64_t *lots = alloc_zeroed(pairing->count, sizeof *lots);
    size_t patients = draw_lots(pairing, seed, lots), shares[SPLIT_COUNT];
    split_tenths(patients, shares);
    const size_t ends[SPLIT_COUNT] = {shares[SPLIT_TRAIN], patients - shares[SPLIT_TEST], patients};
    const Series *guessed = NULL;
    for (size_t split = 0, first = 0; shares[SPLIT_VAL] && split < SPLIT_COUNT;
         first = ends[split++])
        for (const Pair *pair = pairing->pairs; pair < pairing->pairs + pairing->count; pair++) {
            uint64_t lot = lot_of(pair, seed);
            if (first < ends[split] && lot >= lots[first] && lot <= lots[ends[split] - 1])
                add_slice(dataset, (SplitId)split, pair);
            /* A slice for each patient suggests that the slice number was not found. */
            if (!guessed && pair->series->patient_is_from_name &&
                (pair->series->patient_is_guessed || patients == pairing->count))
                guessed = pair->series;
        }
    free(lots);
    if (!shares[SPLIT_VAL])
        return error_set(error, DD_BAD_INPUT,
                         "%s: cannot be split by patient, as all its slices seem to be one "
                         "patient's; put each patient in a folder, or make train and val folders",
                         dir);
    observer_say(observer, DD_NOTE,
                 "%s: split by patient with data.seed=%ld: %zu for train, %zu for val and %zu for "
                 "test",
                 dir, seed, shares[SPLIT_TRAIN], shares[SPLIT_VAL], shares[SPLIT_TEST]);
    if (guessed)
        observer_say(observer, guessed->count == 1 ? DD_WARNING : DD_NOTE,
                     "%s: names such as '%s' may not tell the patient, whose slices could then be "
                     "in two splits; put each patient in a folder",
                     dir, guessed->name);
    return true;
}

bool folder_list_slices(Dataset *dataset, const char *dir, int threads, const DdObserver *observer,
                        DdError *error)
{
    Layout layout;
    bool ok = layout_read(&layout, dir, observer, error);
    for (SplitId split = SPLIT_TRAIN; ok && split < (layout.unsplit ? 1 : SPLIT_COUNT); split++) {
        Pairing pairing = {0};
        ok = pair_split(dataset, &layout, dir, split, &pairing, threads, observer, error) &&
             (!layout.unsplit || split_by_patient(dataset, &pairing, dir, observer, error));
        for (size_t i = 0; ok && !layout.unsplit && i < pairing.count; i++)
            add_slice(dataset, split, &pairing.pairs[i]);
        free(pairing.pairs);
    }
    if (ok && !layout.unsplit && dataset->config.seed)
        observer_say(observer, DD_NOTE, "data.seed has no effect, as %s has its own splits", dir);
    layout_free(&layout);
    return ok;
}
