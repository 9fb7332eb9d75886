/* The folder of a simulated set. The set is made in a hidden draft and moved into place once it is
 * whole, so that nothing can train on half of one. */
#ifndef ENGINE_SIMULATE_SET_FOLDER_H
#define ENGINE_SIMULATE_SET_FOLDER_H

#include "engine/simulate/set_plan.h"

typedef struct {
    const char *path;
    char *draft; /* NULL until the folder is ours */
    int lock;
    bool created;
} SetFolder;

/* Refuses a folder that holds any of the catalogue's files. Without `replace` it must be empty;
 * with that, only what an earlier simulation made is ever replaced. Close it even on failure. */
bool set_folder_open(SetFolder *folder, const char *path, bool replace, const Catalog *catalog,
                     DdError *error);

/* Where in the draft an image goes, or NULL. The caller frees it. */
char *set_folder_place(const SetFolder *folder, const PlannedSlice *slice, Dose dose,
                       DdError *error);

bool set_folder_publish(const SetFolder *folder, const Bytes *record, DdError *error);

/* Removes whatever was not published. */
void set_folder_close(SetFolder *folder);

#endif
