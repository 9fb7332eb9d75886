#include "engine/slices/mixups.h"

#include <math.h>

#include "engine/support/alloc.h"
#include "kernels/tensor.h"

static double block_mean(const Slice *slice, const float *corner, int64_t side)
{
    double sum = 0;
    for (int64_t row = 0; row < side; row++)
        for (int64_t col = 0; col < side; col++)
            sum += corner[row * slice->cols + col];
    return sum / (double)(side * side);
}

/* Noise averages out over large blocks, so their means correlate in a true pair. */
bool mixups_look_unlike(const Slice *slice, const float *pair)
{
    const double least_correlation = 0.98, least_contrast_hu = 100;
    int64_t side = max64(4, min64(slice->rows, slice->cols) / 32);
    double count = 0, low = 0, full = 0, low_squares = 0, full_squares = 0, products = 0;
    for (int64_t top = 0; top + side <= slice->rows; top += side)
        for (int64_t left = 0; left + side <= slice->cols; left += side) {
            const float *corner = pair + top * slice->cols + left;
            double a = block_mean(slice, corner, side);
            double b = block_mean(slice, corner + slice_pixels(slice), side);
            count++;
            low += a;
            full += b;
            low_squares += a * a;
            full_squares += b * b;
            products += a * b;
        }
    if (count == 0)
        return false;
    double low_spread = low_squares - low * low / count;
    double full_spread = full_squares - full * full / count;
    return fmax(low_spread, full_spread) > count * least_contrast_hu * least_contrast_hu &&
           products - low * full / count <=
               least_correlation * sqrt(fmax(low_spread * full_spread, 0));
}

/* Headers do not show the dose, so only the noise can reveal a swap. */
static void warn_of_pairs(const Split *split, const char *name, const DdObserver *observer)
{
    enum { LARGEST_SHIFT_HU = 100 };
    size_t cleaner = 0, identical = 0, shifted = 0, unlike = 0;
    const Slice *example = NULL, *stranger = NULL;
    for (size_t i = 0; i < split->count; i++) {
        const Scan *scans = split->slices[i].scans;
        cleaner += scans[DOSE_LOW].roughness < scans[DOSE_FULL].roughness;
        identical += scans[DOSE_LOW].hash == scans[DOSE_FULL].hash;
        if (fabs(scans[DOSE_LOW].mean - scans[DOSE_FULL].mean) > LARGEST_SHIFT_HU && !shifted++)
            example = &split->slices[i];
        if (split->slices[i].looks_unlike && !unlike++)
            stranger = &split->slices[i];
    }
    if (example)
        observer_say(observer, DD_WARNING,
                     "the means of LQ and HQ are over %d HU apart in %zu of %zu %s pairs, such as "
                     "%s (%.0f and %.0f); has one lost its calibration, or its true partner?",
                     LARGEST_SHIFT_HU, shifted, split->count, name, example->name,
                     example->scans[DOSE_LOW].mean, example->scans[DOSE_FULL].mean);
    if (stranger)
        observer_say(observer, DD_WARNING,
                     "LQ and HQ do not match in %zu of %zu %s pairs, such as %s; are they "
                     "different slices, or is one flipped?",
                     unlike, split->count, name, stranger->name);
    if (2 * cleaner > split->count)
        observer_say(observer, DD_WARNING,
                     "LQ is cleaner than HQ in %zu of %zu %s pairs; are the folders swapped?",
                     cleaner, split->count, name);
    if (2 * identical > split->count)
        observer_say(observer, DD_WARNING, "LQ and HQ are the same image in %zu of %zu %s pairs",
                     identical, split->count, name);
}

typedef struct {
    uint64_t key;
    const Slice *slice;
} Keyed;

static int compare_keyed(const void *left, const void *right)
{
    const Keyed *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->slice > b->slice) - (a->slice < b->slice);
}

static uint64_t patient_of(const Slice *slice)
{
    return slice->series->patient_is_guessed ? 0 : slice->series->patient;
}

static uint64_t image_of(const Slice *slice)
{
    const Scan *scan = &slice->scans[DOSE_FULL];
    return scan->min == scan->max ? 0 : scan->hash;
}

/* Returns whether any key but 0 is in two splits. */
static bool warn_of_leaks(const Dataset *dataset, uint64_t (*key_of)(const Slice *slice),
                          const char *what, const DdObserver *observer)
{
    Keyed *keyed = alloc_zeroed(dataset->count, sizeof *keyed);
    for (size_t i = 0; i < dataset->count; i++)
        keyed[i] = (Keyed){key_of(&dataset->slices[i]), &dataset->slices[i]};
    qsort(keyed, dataset->count, sizeof *keyed, compare_keyed);
    size_t leaks = 0;
    const Keyed *latest = NULL;
    for (const Keyed *next = keyed + 1; next < keyed + dataset->count; next++)
        if (next->key && next->key == next[-1].key && next->slice->split != next[-1].slice->split &&
            (!latest || latest->key != next->key)) {
            latest = next;
            leaks++;
        }
    if (latest)
        observer_say(observer, DD_WARNING,
                     "%zu %s%s in two splits, which flatters the scores; %s in %s and %s in %s are "
                     "the same %s",
                     leaks, what, leaks == 1 ? " is" : "s are", latest[-1].slice->name,
                     SPLIT_NAMES[latest[-1].slice->split], latest->slice->name,
                     SPLIT_NAMES[latest->slice->split], what);
    free(keyed);
    return leaks > 0;
}

void mixups_warn(const Dataset *dataset, const DdObserver *observer)
{
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        warn_of_pairs(&dataset->splits[split], SPLIT_NAMES[split], observer);
    if (!warn_of_leaks(dataset, patient_of, "patient", observer))
        warn_of_leaks(dataset, image_of, "image", observer);
}
