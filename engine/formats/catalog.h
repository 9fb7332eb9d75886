/* Finding the scans under a path. */
#ifndef ENGINE_FORMATS_CATALOG_H
#define ENGINE_FORMATS_CATALOG_H

#include "engine/formats/frame.h"
#include "engine/support/file.h"

/* A DICOM series, or one file of any other format. */
typedef struct {
    const char *name; /* its first file's */
    ImageFormat format;
    /* Equal for the scans of one patient; never to be shown or stored. It comes from a DICOM
     * header, or else the first folder in the name, or else the name without its slice number. */
    uint64_t patient;
    bool patient_is_from_name;
    bool patient_is_guessed; /* from a name such as img_7.tif, which may not be a patient's */
    const Frame **frames;    /* DICOM by rising position, and others in their file's order */
    size_t count;
} Series;

typedef struct {
    Series *series; /* in the order of their names */
    size_t count;
    ImageFile **files; /* those that the series use, in the same order of names */
    size_t file_count;
} Catalog;

/* `path` is a file, or a folder that is searched to any depth. Scouts and stray files in a folder
 * are skipped, with a note. A damaged image is an error, and so is finding none. Reads only
 * headers. The catalog must be freed even on failure. */
bool catalog_find(Catalog *catalog, const char *path, int threads, const DdObserver *observer,
                  DdError *error);
void catalog_free(Catalog *catalog);

/* The steps of that search, for those who choose among the files. */

/* Opens each of `paths`, which lie below `folder`; the first to fail gives the error. `files` has
 * room for them all, and starts as NULLs. */
bool catalog_open_files(const char *folder, const Listing *paths, ImageFile **files, int threads,
                        DdError *error);

/* Takes over the files, which are in the order of their names, and the array. `place` is the folder
 * that notes speak of. */
void catalog_gather(Catalog *catalog, ImageFile **files, size_t count, const char *place,
                    const DdObserver *observer);

#endif
