#include "engine/tissue/tissue_set.h"

#include "engine/support/alloc.h"
#include "engine/support/fingerprint.h"
#include "engine/tissue/mask.h"

enum { PHANTOM_VERSION = 1, MASKS_LOOKED_AT = 16 };

bool tissue_allocate(Tissue *tissue, int64_t rows, int64_t cols, DdError *error)
{
    size_t bytes = canvas_bytes(rows, cols);
    *tissue = (Tissue){{rows, cols, malloc(bytes)}, {rows, cols, malloc(bytes)}};
    if (tissue->mask.pixels && tissue->image.pixels)
        return true;
    tissue_free(tissue);
    return error_set(error, DD_FAILED, "there is no memory for %ld x %ld pixels", rows, cols);
}

void tissue_free(Tissue *tissue)
{
    free(tissue->mask.pixels);
    free(tissue->image.pixels);
    *tissue = (Tissue){0};
}

static const TissueList *list_of(const TissueSet *set, SplitId split)
{
    return &set->lists[split == SPLIT_VAL && set->validates_on_test ? SPLIT_TEST : split];
}

static void count_phantoms(TissueSet *set, const DdDataConfig *config)
{
    int64_t *counts = set->data.counts;
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        counts[split] = split_phantoms(config, split);
    set->phantom_side = config->size;
    int64_t recipe[] = {PHANTOM_VERSION,     config->size,      config->seed,
                        counts[SPLIT_TRAIN], counts[SPLIT_VAL], counts[SPLIT_TEST]};
    fingerprint_of(recipe, sizeof recipe, set->data.fingerprint);
}

static bool survey(TissueList *list, int threads, DdError *error)
{
    if (!album_survey(&list->images, threads, NULL, error) ||
        !album_survey(&list->masks, threads, NULL, error))
        return false;
    for (int64_t i = 0; i < list->images.count; i++) {
        const Photo *mask = &list->masks.photos[i], *image = &list->images.photos[i];
        if (mask->facts.rows != image->facts.rows || mask->facts.cols != image->facts.cols)
            return error_set(error, DD_BAD_INPUT, "%s is %ld x %ld, but its image %s is %ld x %ld",
                             mask->path, mask->facts.rows, mask->facts.cols, image->path,
                             image->facts.rows, image->facts.cols);
    }
    return true;
}

/* A wrong colour is one of the whole set's, so a few masks from all over each split tell of it. */
static bool check_colours(const TissueSet *set, const DdObserver *observer, DdError *error)
{
    Strays strays = {0};
    for (const TissueList *list = set->lists; list < set->lists + SPLIT_COUNT; list++)
        for (int64_t i = 0, count = min64(list->masks.count, MASKS_LOOKED_AT); i < count; i++) {
            int64_t index = i * list->masks.count / count;
            Canvas mask;
            if (!album_borrow(&list->masks, index, &mask, error))
                return false;
            strays_add(&strays, &mask, list->masks.photos[index].path);
            album_give_back(&list->masks, index, &mask);
        }
    strays_warn(&strays, observer);
    return true;
}

static void warn_of_leaks(const TissueSet *set, const DdObserver *observer)
{
    const Album *train = &set->lists[SPLIT_TRAIN].images;
    size_t count = (size_t)train->count;
    uint64_t *hashes = alloc_zeroed(count, sizeof *hashes);
    for (size_t i = 0; i < count; i++)
        hashes[i] = train->photos[i].facts.hash;
    qsort(hashes, count, sizeof *hashes, compare_hashes);
    for (SplitId split = SPLIT_VAL; split < SPLIT_COUNT; split++) {
        const Album *held_out = &set->lists[split].images;
        for (int64_t i = 0; i < held_out->count; i++)
            if (bsearch(&held_out->photos[i].facts.hash, hashes, count, sizeof *hashes,
                        compare_hashes)) {
                observer_say(observer, DD_WARNING,
                             "%s is among both the train and the %s images, so the %s scores are "
                             "too good",
                             held_out->photos[i].path, SPLIT_NAMES[split], SPLIT_NAMES[split]);
                break;
            }
    }
    free(hashes);
}

static bool open_folder(TissueSet *set, const DdDataConfig *config, int threads,
                        const DdObserver *observer, DdError *error)
{
    if (!tissue_list(set, config, observer, error))
        return false;
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        if (!survey(&set->lists[split], threads, error))
            return false;
    uint64_t hashes[SPLIT_COUNT][2];
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++) {
        const TissueList *list = list_of(set, split);
        set->data.counts[split] = list->images.count;
        hashes[split][0] = album_hash(&list->masks);
        hashes[split][1] = album_hash(&list->images);
    }
    fingerprint_of(hashes, sizeof hashes, set->data.fingerprint);
    warn_of_leaks(set, observer);
    return check_colours(set, observer, error);
}

TissueSet *tissue_open(const DdDataConfig *config, int threads, const DdObserver *observer,
                       DdError *error)
{
    TissueSet *set = alloc_zeroed(1, sizeof *set);
    set->seed = (uint64_t)config->seed;
    if (config->phantoms) {
        count_phantoms(set, config);
    } else if (!open_folder(set, config, threads, observer, error)) {
        tissue_close(set);
        return NULL;
    }
    return set;
}

void tissue_close(TissueSet *set)
{
    for (TissueList *list = set->lists; list < set->lists + SPLIT_COUNT; list++) {
        album_free(&list->masks);
        album_free(&list->images);
        listing_free(&list->names);
    }
    free(set);
}

Box tissue_box(const TissueSet *set, TissueId id)
{
    if (set->phantom_side)
        return (Box){.rows = set->phantom_side, .cols = set->phantom_side};
    const PhotoFacts *facts = &list_of(set, id.split)->images.photos[id.index].facts;
    return (Box){.rows = facts->rows, .cols = facts->cols};
}

char *tissue_name(const TissueSet *set, TissueId id)
{
    return set->phantom_side ? text_format("phantom-%ld", id.index)
                             : text_copy(list_of(set, id.split)->names.names[id.index]);
}

/* Nothing in these albums is kept, so what is borrowed is the caller's. */
static bool read_whole(const TissueSet *set, TissueId id, Tissue *whole, DdError *error)
{
    const TissueList *list = list_of(set, id.split);
    if (!set->phantom_side)
        return album_borrow(&list->masks, id.index, &whole->mask, error) &&
               album_borrow(&list->images, id.index, &whole->image, error);
    if (!tissue_allocate(whole, set->phantom_side, set->phantom_side, error))
        return false;
    tissue_make_up(whole, random_stream(set->seed, SPLIT_NAMES[id.split], (uint64_t)id.index));
    return true;
}

bool tissue_cut(const TissueSet *set, TissueId id, const Box boxes[], int count, Tissue *cut,
                DdError *error)
{
    Tissue whole = {0};
    bool ok = read_whole(set, id, &whole, error) &&
              tissue_allocate(cut, count * boxes->rows, boxes->cols, error);
    for (int i = 0; ok && i < count; i++) {
        int64_t first = i * boxes->rows * boxes->cols;
        cutout_copy(&whole.mask, boxes[i], cut->mask.pixels + first);
        cutout_copy(&whole.image, boxes[i], cut->image.pixels + first);
    }
    tissue_free(&whole);
    return ok;
}
