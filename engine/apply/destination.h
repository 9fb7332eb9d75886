/* Where each enhanced file goes. */
#ifndef ENGINE_APPLY_DESTINATION_H
#define ENGINE_APPLY_DESTINATION_H

#include "engine/formats/catalog.h"

typedef struct {
    const char *path;
    bool is_folder; /* which mirrors the input; otherwise the one file to write */
} Destination;

/* Refuses an output that would land on the input or within it, or that asks for another format. */
bool destination_choose(Destination *destination, const char *output, const char *input,
                        const Catalog *catalog, DdError *error);

/* The caller frees it. */
char *destination_of(const Destination *destination, const ImageFile *file);

/* Whether anything is there, even a broken link. */
bool destination_is_taken(const char *path);

#endif
