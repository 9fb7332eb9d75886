#include "runner/scoring/stand_in.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "engine/data/album.h"
#include "engine/formats/tiff_writer.h"
#include "engine/support/alloc.h"

/* A ramp, with a pattern for noise in its low dose, so that no check of the data complains. */
static bool write_filler(const char *dir, const char *split, int slope, DdError *error)
{
    enum { SIDE = 32 };
    float pixels[DOSE_COUNT][SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        pixels[DOSE_FULL][i] = (float)(slope * (i % SIDE));
        pixels[DOSE_LOW][i] = pixels[DOSE_FULL][i] + ((i + i / SIDE) % 2 ? 20.0F : -20.0F);
    }
    Image images[] = {{SIDE, SIDE, pixels[DOSE_LOW]}, {SIDE, SIDE, pixels[DOSE_FULL]}};
    bool ok = true;
    for (Dose dose = DOSE_LOW; ok && dose < DOSE_COUNT; dose++) {
        char *path = text_format("%s/%s/%s/%s-stand-in.tif", dir, split, DOSE_NAMES[dose], split);
        ok = folder_create_for(path, error) &&
             tiff_save(path, &images[dose], &(TiffStyle){.encoding = ENCODING_FLOAT_HU}, error);
        free(path);
    }
    return ok;
}

static bool link_to(const char *target, const char *link, DdError *error)
{
    return folder_create_for(link, error) &&
           (symlink(target, link) == 0 ||
            error_set(error, DD_FAILED, "%s: cannot link to it: %s", target, strerror(errno)));
}

static bool link_shelf(const Shelf *shelf, const char *data_dir, const char *folder, DdError *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < shelf->paths.count; i++) {
        char *target = text_format("%s/%s", data_dir, shelf->paths.names[i]),
             *link = text_format("%s/%s", folder, shelf->names.names[i]);
        ok = link_to(target, link, error);
        free(link);
        free(target);
    }
    return ok;
}

static bool build(StandIn *stand_in, const Shelf shelves[DOSE_COUNT], const char *data_dir,
                  DdError *error)
{
    /* Not "train", which beside TIFF files would rule out slices in folders of their own. */
    bool ok = write_filler(stand_in->dir, "training", 1, error) &&
              write_filler(stand_in->dir, "validation", 2, error);
    for (Dose dose = DOSE_LOW; ok && dose < DOSE_COUNT; dose++) {
        if (shelves[dose].paths.count == 0)
            return error_set(error, DD_BAD_INPUT,
                             "%s has no %s slices to score; it needs test/LQ and test/HQ, or only "
                             "LQ and HQ",
                             data_dir, DOSE_NAMES[dose]);
        stand_in->links[dose] = text_format("%s/test/%s", stand_in->dir, DOSE_NAMES[dose]);
        stand_in->origins[dose] = text_copy(shelves[dose].folder);
        ok = link_shelf(&shelves[dose], data_dir, stand_in->links[dose], error);
    }
    return ok;
}

/* DDNet needs train and val splits, so each gets one tiny pair. */
static bool for_slices(StandIn *stand_in, const char *data_dir, const char *scratch,
                       const DdObserver *observer, DdError *error)
{
    Layout layout;
    bool ok = layout_read(&layout, data_dir, &(DdObserver){0}, error);
    bool complete = !layout.unsplit && layout.shelves[SPLIT_TRAIN][DOSE_LOW].paths.count &&
                    layout.shelves[SPLIT_VAL][DOSE_LOW].paths.count;
    if (ok && !complete) {
        stand_in->dir = text_format("%s/data", scratch);
        ok = build(stand_in, layout.shelves[layout.unsplit ? SPLIT_TRAIN : SPLIT_TEST], data_dir,
                   error);
    }
    if (ok && layout.unsplit)
        observer_say(observer, DD_NOTE, "%s has no splits, so all of it is scored", data_dir);
    layout_free(&layout);
    return ok;
}

static bool for_pictures(StandIn *stand_in, const char *data_dir, bool by_class,
                         const char *scratch, const DdObserver *observer, DdError *error)
{
    if (!folder_exists(data_dir))
        return true;
    Listing paths;
    bool ok = album_find(data_dir, NULL, &paths, error), unsplit = ok && paths.count > 0;
    for (size_t i = 0; i < paths.count; i++) /* a stray picture may lie beside IDX files */
        unsplit &= by_class ? strchr(paths.names[i], '/') && !split_holds_classes(paths.names[i])
                            : split_of_path(paths.names[i]) < 0;
    listing_free(&paths);
    if (!unsplit)
        return ok;
    observer_say(observer, DD_NOTE, "%s has no splits, so all of it is scored", data_dir);
    stand_in->dir = text_format("%s/data", scratch);
    stand_in->links[0] = text_format("%s/test", stand_in->dir);
    stand_in->origins[0] = text_copy(data_dir);
    return link_to(data_dir, stand_in->links[0], error);
}

static bool has_unlisted_pairs(const char *data_dir)
{
    char *images = text_format("%s/images", data_dir), *list = text_format("%s/test.csv", data_dir);
    bool found = folder_exists(images) && !file_exists(list);
    free(images);
    free(list);
    return found;
}

bool stand_in_create(StandIn *stand_in, const TaskKind *kind, const char *data_dir,
                     const char *scratch, const DdObserver *observer, DdError *error)
{
    *stand_in = (StandIn){0};
    if (kind == &enhancement_task)
        return for_slices(stand_in, data_dir, scratch, observer, error);
    bool by_class = kind == &classification_task;
    if (by_class || kind == &segnet_task || (kind == &pix2pix_task && has_unlisted_pairs(data_dir)))
        return for_pictures(stand_in, data_dir, by_class, scratch, observer, error);
    return true;
}

void stand_in_free(StandIn *stand_in)
{
    free(stand_in->dir);
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
        free(stand_in->links[dose]);
        free(stand_in->origins[dose]);
    }
    *stand_in = (StandIn){0};
}

/* Takes over `text`. */
static char *replace_all(char *text, const char *old, const char *new)
{
    size_t done = 0;
    for (const char *found; (found = strstr(text + done, old));) {
        done = (size_t)(found - text);
        char *changed = text_format("%.*s%s%s", (int)done, text, new, found + strlen(old));
        free(text);
        text = changed;
        done += strlen(new);
    }
    return text;
}

char *stand_in_translate(const StandIn *stand_in, const char *message)
{
    char *text = text_copy(message);
    for (Dose dose = DOSE_LOW; dose < DOSE_COUNT && stand_in->links[dose]; dose++)
        text = replace_all(text, stand_in->links[dose], stand_in->origins[dose]);
    return stand_in->dir ? replace_all(text, stand_in->dir, "data.dir") : text;
}
