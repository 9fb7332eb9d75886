/* Finding the pairs in DIR/{train,val,test}/{LQ,HQ}. */
#ifndef ENGINE_DATA_FOLDER_H
#define ENGINE_DATA_FOLDER_H

#include "engine/data/dataset.h"

/* Appends one split's slices to the data set, in the order of their names. Reads only headers. */
bool folder_list_split(Dataset *dataset, const char *dir, SplitId split, const DdObserver *observer,
                       DdError *error);

#endif
