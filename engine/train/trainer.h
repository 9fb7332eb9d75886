/* The inside of a DdTrainer. trainer.c sets one up, loop.c runs it, and evaluate.c scores with it.
 */
#ifndef ENGINE_TRAIN_TRAINER_H
#define ENGINE_TRAIN_TRAINER_H

#include "engine/data/feed.h"
#include "engine/formats/safetensors.h"
#include "engine/models/enhancement.h"
#include "engine/passes/choices.h"
#include "engine/train/profile.h"
#include "engine/train/scorecard.h"
#include "engine/train/target_features.h"
#include "engine/train/team.h"

typedef enum { DATA_ON_DISK, DATA_ON_HOST, DATA_ON_DEVICE } DataHome;

struct DdTrainer {
    DdConfig config;
    DdObserver observer;
    DdPlan plan;
    char libraries[640];

    Backend backend;
    Team team;
    State state;
    TensorSet initial_weights; /* empty unless they come from a file */
    TensorSet vgg_weights;     /* until they are on the device */
    TargetFeatures features;
    Dataset dataset;
    bool borrows_data;
    DataHome data_home;
    Feed *feed;
    int threads, workers; /* on the host */

    int64_t step_samples; /* of all the ranks in a full step; no more than an epoch has */
    int64_t batch;        /* this rank's in such a step */
    int64_t short_samples;
    Program *full_step, *short_step; /* the second, for an epoch's last batch, may be NULL */
    Program *scorers[2];             /* by Scored, for the latest image size */
    Choices choices; /* of the full step's kernels, which the others share; only for max-autotune */
    size_t workspace_bytes; /* enough for any of the programs, which take turns */
    void *workspace;
    void *spare_workspace; /* for a short step that could not be foreseen, if it needs more */
    ScoreRow *scorecard;   /* on the device */
    Profile *profile;      /* NULL unless the run is profiled */
};

/* The refusals that need neither the data nor a device. */
bool trainer_check_config(const DdConfig *config, DdError *error);

/* Those that need only the data: sizes that the model cannot train on. */
bool trainer_check_data(const DdDataConfig *config, const Dataset *data, DdError *error);

/* dd_trainer_create, unless `data` is given: then the trainer only plans, on that open data set. */
DdTrainer *trainer_create_on(const DdConfig *config, const Dataset *data,
                             const DdObserver *observer, DdError *error);

/* Allocates the device's memory, and binds the programs to it. */
bool trainer_allocate(DdTrainer *trainer, DdError *error);

/* Compiles every program, and touches no device memory. */
bool trainer_plan_programs(DdTrainer *trainer, DdError *error);
void trainer_discard_programs(DdTrainer *trainer);

/* Replaces every program, once the state has been narrowed. The workspace has room for them. */
bool trainer_recompile(DdTrainer *trainer, DdError *error);

/* To the programs that exist, before any has run. Later ones get them as they are compiled. */
bool trainer_apply_choices(DdTrainer *trainer, DdError *error);

/* Moves the data to its home, and opens the feed. Returns true early if asked to stop. */
bool trainer_open_feed(DdTrainer *trainer, DdError *error);

/* The step in which the ranks train on this many samples. Valid until the next call. */
Program *trainer_step(DdTrainer *trainer, int64_t samples, DdError *error);

/* Where a step or a scorer takes its images. */
Batch trainer_batch_of(const Program *program);

/* The program that scores slices of this one's size. Valid until the next call. */
Program *trainer_scorer(DdTrainer *trainer, const Slice *slice, Scored scored, DdError *error);

bool trainer_should_stop(const DdTrainer *trainer);

#endif
