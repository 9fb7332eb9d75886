/* Sets of models, for saying which of them a setting or a metric is for. */
#ifndef RUNNER_SPEC_MODELS_H
#define RUNNER_SPEC_MODELS_H

#include "engine/engine.h"

typedef unsigned ModelSet; /* a bit for each DdModel */

enum {
    FOR_VGG = 1 << DD_MODEL_VGG16 | 1 << DD_MODEL_VGG19,
    FOR_DDNET = 1 << DD_MODEL_DDNET | FOR_VGG,
    FOR_UNET3D = 1 << DD_MODEL_UNET3D,
    FOR_PIX2PIX = 1 << DD_MODEL_PIX2PIX,
    FOR_RESNETS = 1 << DD_MODEL_RESNET20 | 1 << DD_MODEL_RESNET56,
    FOR_CLASSIFIERS = 1 << DD_MODEL_LENET | FOR_RESNETS,
    FOR_SEGNET = 1 << DD_MODEL_SEGNET,
    FOR_ALL = FOR_DDNET | FOR_UNET3D | FOR_PIX2PIX | FOR_CLASSIFIERS | FOR_SEGNET
};

/* Models that do one task, so that their scores compare. */
typedef struct {
    ModelSet models;
    const char *name, *title;
} ModelFamily;

/* The last has no models. It stands for any that only a newer ddrun knows. */
extern const ModelFamily MODEL_FAMILIES[];

/* A set of that one model. It is empty if this release has none of that name, which may be NULL. */
ModelSet model_named(const char *name);

/* Of the first of them. */
const ModelFamily *model_family(ModelSet models);

/* Such as "lenet, resnet20". */
char *models_join(ModelSet models);

#endif
