/* Enhances every scan under a path, one slice at a time. A series appears whole, or not at all. */
#ifndef ENGINE_APPLY_SCANS_H
#define ENGINE_APPLY_SCANS_H

#include "engine/apply/trained_model.h"

typedef enum { EXISTING_REFUSE, EXISTING_REPLACE, EXISTING_SKIP } Existing;

typedef struct {
    const char *input, *output;
    Existing existing; /* what to do where a series' output is there already */
    bool as_floats;
    /* Its progress has `step` of `steps` slices, and their rate. */
    const DdObserver *observer;
} ScansOrder;

/* Of what is in place, also after a failure. */
typedef struct {
    size_t slices, files, skipped_files;
} ScansDone;

/* DD_FINISHED, DD_STOPPED or DD_ABORTED. All that can be refused is, before anything is written. */
DdOutcome scans_enhance(const TrainedModel *model, const ScansOrder *order, ScansDone *done,
                        DdError *error);

#endif
