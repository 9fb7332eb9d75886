/* Which split and dose each file of a data set's folder belongs to, going by the folders' names. */
#ifndef ENGINE_SLICES_LAYOUT_H
#define ENGINE_SLICES_LAYOUT_H

#include "engine/slices/dataset.h"

/* The files of one dose in one split. */
typedef struct {
    char *folder;  /* for messages */
    Listing paths; /* below the data set's folder */
    Listing names; /* the same, without the folders that give the split and the dose */
} Shelf;

typedef struct {
    Shelf shelves[SPLIT_COUNT][DOSE_COUNT];
    bool unsplit; /* no folder names a split, and all is on the training shelves */
    bool plain;   /* TIFF files directly in {train,val}/{LQ,HQ} */
} Layout;

/* Opens no file. The layout must be freed even on failure. */
bool layout_read(Layout *layout, const char *dir, const DdObserver *observer, DdError *error);
void layout_free(Layout *layout);

/* Whether any file lies in a folder of this dose. */
bool layout_has(const Layout *layout, Dose dose);

/* Orders names by their bytes, without their extensions. */
int compare_stems(const char *a, const char *b);

#endif
