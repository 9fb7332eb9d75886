/* The inside of a DdTrainer. trainer.c sets one up, loop.c runs it, and evaluate.c scores with it.
 */
#ifndef ENGINE_TRAIN_TRAINER_H
#define ENGINE_TRAIN_TRAINER_H

#include "engine/data/dataset.h"
#include "engine/formats/safetensors.h"
#include "engine/models/enhancement.h"
#include "engine/train/profile.h"

struct DdTrainer {
    DdConfig config;
    DdObserver observer;
    DdPlan plan;
    char libraries[640];

    Backend backend;
    State state;
    TensorSet initial_weights; /* empty unless they come from a file */
    Dataset dataset;
    bool resident;
    int threads, workers; /* on the host */

    int64_t batch;                   /* no more than an epoch has */
    Program *full_step, *short_step; /* the second, for an epoch's last batch, may be NULL */
    Program *scorers[2];             /* by Scored, for the latest image size */
    size_t workspace_bytes;          /* enough for any of the programs, which take turns */
    void *workspace;
    Profile *profile; /* NULL unless the run is profiled */
};

/* Allocates the device's memory, and binds the programs to it. */
bool trainer_allocate(DdTrainer *trainer, DdError *error);

/* The program that scores slices of this one's size. Valid until the next call. */
Program *trainer_scorer(DdTrainer *trainer, const Slice *slice, Scored scored, DdError *error);

bool trainer_should_stop(const DdTrainer *trainer);

#endif
