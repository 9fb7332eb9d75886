#include "engine/slices/pairing.h"

#include <string.h>

#include "engine/formats/series.h"
#include "engine/slices/layout.h"
#include "engine/support/alloc.h"

typedef struct {
    const ImageFile *file;
    size_t pairs; /* that its frames are in */
} Named;

typedef struct {
    const Catalog *catalogs;
    Named *named[DOSE_COUNT]; /* sorted by stem */
    Pairing *pairing;
    size_t by_position; /* series */
} Matcher;

static int compare_named(const void *a, const void *b)
{
    return compare_stems(((const Named *)a)->file->name, ((const Named *)b)->file->name);
}

static bool index_names(Matcher *matcher, Dose dose, DdError *error)
{
    const Catalog *catalog = &matcher->catalogs[dose];
    Named *named = matcher->named[dose] = alloc_zeroed(catalog->file_count, sizeof *named);
    for (size_t i = 0; i < catalog->file_count; i++)
        named[i].file = catalog->files[i];
    qsort(named, catalog->file_count, sizeof *named, compare_named);
    for (size_t i = 1; i < catalog->file_count; i++)
        if (compare_named(&named[i - 1], &named[i]) == 0)
            return error_set(error, DD_BAD_INPUT,
                             "'%s' and '%s' would pair with the same file; remove one",
                             named[i - 1].file->path, named[i].file->path);
    return true;
}

static Named *find_named(const Matcher *matcher, Dose dose, const ImageFile *namesake)
{
    return bsearch(&(Named){.file = namesake}, matcher->named[dose],
                   matcher->catalogs[dose].file_count, sizeof(Named), compare_named);
}

/* Or NULL. */
static const Frame *namesake_of(const Matcher *matcher, const Frame *frame)
{
    const Named *other = find_named(matcher, DOSE_FULL, frame->file);
    return other && other->file->count == frame->file->count ? &other->file->frames[frame->number]
                                                             : NULL;
}

static void add_pair(Matcher *matcher, const Series *series, const Frame *low, const Frame *full)
{
    *ARRAY_PUSH(matcher->pairing->pairs, matcher->pairing->count) = (Pair){{low, full}, series};
    find_named(matcher, DOSE_LOW, low->file)->pairs++;
    find_named(matcher, DOSE_FULL, full->file)->pairs++;
}

static bool in_same_folder(const Series *a, const Series *b, bool to_the_end)
{
    const char *slash = to_the_end ? strrchr(a->name, '/') : strchr(a->name, '/');
    return slash && strncmp(a->name, b->name, (size_t)(slash - a->name) + 1) == 0;
}

/* 0 if they are not one patient's. Positions alone prove nothing, as many scans start at 0. */
static int kinship(const Matcher *matcher, const Series *low, const Series *full)
{
    if (low->format != full->format || !low->frames[0]->has_position)
        return 0;
    bool alone = matcher->catalogs[DOSE_LOW].count == 1 && matcher->catalogs[DOSE_FULL].count == 1;
    return 8 * (low->patient == full->patient) + 4 * in_same_folder(low, full, false) +
           2 * in_same_folder(low, full, true) + alone;
}

static const Frame *frame_at(const Series *series, size_t i, bool reversed)
{
    return series->frames[reversed ? series->count - 1 - i : i];
}

static bool is_reversed(const Series *low, const Series *full)
{
    return !frames_coincide(low->frames[0], full->frames[0]);
}

static bool covers_same_places(const Series *low, const Series *full)
{
    bool same = low->count == full->count, reversed = is_reversed(low, full);
    for (size_t i = 0; same && i < low->count; i++)
        same = frames_coincide(low->frames[i], frame_at(full, i, reversed));
    return same;
}

/* The closest kin at the same places, or NULL. `rival` is another that is as close. */
static const Series *find_by_position(const Matcher *matcher, const Series *low,
                                      const Series **rival)
{
    const Catalog *catalog = &matcher->catalogs[DOSE_FULL];
    const Series *best = NULL;
    int best_kinship = 1;
    *rival = NULL;
    for (size_t i = 0; low->frames[0]->has_position && i < catalog->count; i++) {
        int closeness = kinship(matcher, low, &catalog->series[i]);
        if (closeness < best_kinship || !covers_same_places(low, &catalog->series[i]))
            continue;
        *rival = closeness == best_kinship ? best : NULL;
        best = &catalog->series[i];
        best_kinship = closeness;
    }
    return best;
}

/* Scanners number their files alike, so equal names can hide other places, or another patient. */
static bool headers_agree(const Frame *low, const Frame *full)
{
    if (low->file->format != full->file->format)
        return true;
    return low->file->header.patient == full->file->header.patient &&
           (!low->has_position || !full->has_position || frames_coincide(low, full));
}

/* For the error's sake: leaves unpaired only the slices that are in fact missing. */
static void pair_what_can_be(Matcher *matcher, const Series *low)
{
    const Catalog *catalog = &matcher->catalogs[DOSE_FULL];
    bool has_kin = false;
    for (size_t i = 0; low->frames[0]->has_position && i < catalog->count; i++) {
        const Series *full = &catalog->series[i];
        if (low->frames[0]->file->count > 1 || !kinship(matcher, low, full))
            continue;
        has_kin = true;
        for (size_t a = 0; a < low->count; a++)
            for (size_t b = 0; b < full->count; b++)
                if (frames_coincide(low->frames[a], full->frames[b]))
                    add_pair(matcher, low, low->frames[a], full->frames[b]);
    }
    for (size_t i = 0; !has_kin && i < low->count; i++) {
        const Frame *full = namesake_of(matcher, low->frames[i]);
        if (full)
            add_pair(matcher, low, low->frames[i], full);
    }
}

static bool check_slice_counts(const Matcher *matcher, const Series *low, DdError *error)
{
    for (size_t i = 0; i < low->count; i++) {
        const ImageFile *file = low->frames[i]->file;
        const Named *other = find_named(matcher, DOSE_FULL, file);
        if (other && other->file->count != file->count)
            return error_set(error, DD_BAD_INPUT, "%s has %zu slices, but its partner %s has %zu",
                             file->path, file->count, other->file->path, other->file->count);
    }
    return true;
}

/* Clears `complete` if it is left with slices that have no partner. */
static bool pair_series(Matcher *matcher, const Series *low, bool *complete, DdError *error)
{
    bool named = true, agreed = true;
    for (size_t i = 0; named && i < low->count; i++) {
        const Frame *full = namesake_of(matcher, low->frames[i]);
        named = full;
        agreed = agreed && full && headers_agree(low->frames[i], full);
    }
    const Series *rival = NULL, *full = agreed ? NULL : find_by_position(matcher, low, &rival);
    if (full && !rival) {
        matcher->by_position++;
        for (size_t i = 0; i < low->count; i++)
            add_pair(matcher, low, low->frames[i], frame_at(full, i, is_reversed(low, full)));
    } else if (named) {
        for (size_t i = 0; i < low->count; i++)
            add_pair(matcher, low, low->frames[i], namesake_of(matcher, low->frames[i]));
    } else if (full) {
        return error_set(error, DD_BAD_INPUT,
                         "the series of %s lies at the same positions as those of both %s and %s; "
                         "remove one, or put partners in folders of the same name",
                         low->frames[0]->file->path, rival->frames[0]->file->path,
                         full->frames[0]->file->path);
    } else {
        *complete = false;
        pair_what_can_be(matcher, low);
        return check_slice_counts(matcher, low, error);
    }
    return true;
}

static bool check_partners(const Matcher *matcher, bool complete, const char *place, DdError *error)
{
    enum { MAX_NAMED = 5 };
    char lonely[sizeof error->message] = "";
    size_t total = 0;
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        int shown = 0;
        for (size_t i = 0; i < matcher->catalogs[dose].file_count; i++) {
            const Named *named = &matcher->named[dose][i];
            if (named->pairs)
                continue;
            size_t used = strlen(lonely);
            if (shown++ < MAX_NAMED)
                snprintf(lonely + used, sizeof lonely - used, "%s%s/%s", used ? ", " : "",
                         DOSE_NAMES[dose], named->file->name);
            else if (shown == MAX_NAMED + 1)
                snprintf(lonely + used, sizeof lonely - used, ", ...");
            total++;
        }
    }
    if (total)
        return error_set(error, DD_BAD_INPUT,
                         "%s: LQ and HQ files are paired by name, or else by position in the "
                         "patient, and %zu %s no partner: %s",
                         place, total, total == 1 ? "has" : "have", lonely);
    return complete || error_set(error, DD_BAD_INPUT,
                                 "%s: LQ and HQ have slices at the same positions, but not in "
                                 "series of the same length; give partners the same names",
                                 place);
}

/* Two reconstructions of a low-dose scan lie at the same positions, and only one is the partner. */
static bool check_unshared(const Matcher *matcher, DdError *error)
{
    const Pair *end = matcher->pairing->pairs + matcher->pairing->count;
    for (const Pair *pair = matcher->pairing->pairs; pair < end; pair++) {
        const Frame *full = pair->frames[DOSE_FULL];
        if (find_named(matcher, DOSE_FULL, full->file)->pairs <= full->file->count)
            continue;
        for (const Pair *other = pair + 1; other < end; other++)
            if (other->frames[DOSE_FULL] == full)
                return error_set(
                    error, DD_BAD_INPUT,
                    "%s would be the partner of both %s and %s; remove one of those series",
                    full->file->path, pair->frames[DOSE_LOW]->file->path,
                    other->frames[DOSE_LOW]->file->path);
    }
    return true;
}

static bool check_pairs(const Pairing *pairing, const char *place, const DdObserver *observer,
                        DdError *error)
{
    const Pair *example = NULL;
    size_t odd = 0;
    for (const Pair *pair = pairing->pairs; pair < pairing->pairs + pairing->count; pair++) {
        const Frame *low = pair->frames[DOSE_LOW], *full = pair->frames[DOSE_FULL];
        if (low->rows != full->rows || low->cols != full->cols)
            return error_set(error, DD_BAD_INPUT,
                             "%s is %ld x %ld, but its partner %s is %ld x %ld", low->file->path,
                             low->rows, low->cols, full->file->path, full->rows, full->cols);
        if (!headers_agree(low, full) && !odd++)
            example = pair;
    }
    if (example)
        observer_say(observer, DD_WARNING,
                     "%s: %zu of %zu pairs do not match, such as %s and %s, whose headers give "
                     "different %s",
                     place, odd, pairing->count, example->frames[DOSE_LOW]->file->path,
                     example->frames[DOSE_FULL]->file->path,
                     example->frames[DOSE_LOW]->file->header.patient ==
                             example->frames[DOSE_FULL]->file->header.patient
                         ? "positions"
                         : "patients");
    return true;
}

static int compare_series(const void *left, const void *right)
{
    const Series *a = *(const Series *const *)left, *b = *(const Series *const *)right;
    int order = compare_stems(a->name, b->name);
    return order ? order : (a > b) - (a < b);
}

bool pairing_make(Pairing *pairing, const Catalog catalogs[DOSE_COUNT], const char *place,
                  const DdObserver *observer, DdError *error)
{
    *pairing = (Pairing){0};
    Matcher matcher = {.catalogs = catalogs, .pairing = pairing};
    size_t count = catalogs[DOSE_LOW].count;
    const Series **ordered = alloc_zeroed(count, sizeof(const Series *));
    for (size_t i = 0; i < count; i++)
        ordered[i] = &catalogs[DOSE_LOW].series[i];
    qsort(ordered, count, sizeof(const Series *), compare_series);

    bool complete = true;
    bool ok = index_names(&matcher, DOSE_LOW, error) && index_names(&matcher, DOSE_FULL, error);
    for (size_t i = 0; ok && i < count; i++)
        ok = pair_series(&matcher, ordered[i], &complete, error);
    ok = ok && check_partners(&matcher, complete, place, error) &&
         (!pairing->count ||
          (check_unshared(&matcher, error) && check_pairs(pairing, place, observer, error)));
    if (ok && matcher.by_position)
        observer_say(observer, DD_NOTE, "%s: paired %zu series by position in the patient", place,
                     matcher.by_position);
    free(ordered);
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++)
        free(matcher.named[dose]);
    return ok;
}
