/* Where each enhanced file goes. */
#ifndef ENGINE_APPLY_DESTINATION_H
#define ENGINE_APPLY_DESTINATION_H

#include "engine/formats/frame.h"
#include "engine/support/file.h"

/* The files that are read. It starts zeroed. */
typedef struct {
    Listing paths;
    Listing names;      /* the same, below the input if that is a folder */
    ImageFormat format; /* of the first */
} Sources;

void sources_add(Sources *sources, const char *path, const char *name);
void sources_free(Sources *sources);

typedef struct {
    const char *path;
    bool is_folder; /* which mirrors the input; otherwise the one file to write */
} Destination;

/* Refuses an output that would land on the input or within it, or that asks for another format. */
bool destination_choose(Destination *destination, const char *output, const char *input,
                        const Sources *sources, DdError *error);

/* The caller frees it. */
char *destination_of(const Destination *destination, const char *name);

/* Whether anything is there, even a broken link. */
bool destination_is_taken(const char *path);

#endif
