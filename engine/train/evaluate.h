/* Scoring a split. Each image is scored alone, once, and the scores are averaged. Both functions
 * return DD_FINISHED unless they were stopped or failed. */
#ifndef ENGINE_TRAIN_EVALUATE_H
#define ENGINE_TRAIN_EVALUATE_H

#include "engine/train/trainer.h"

/* The means of `loss` and of each metric over the validation split. */
DdOutcome evaluate_validation(DdTrainer *trainer, DdRecord *means, DdError *error);

/* Scores the model and the untouched input on the test split, reports each image, and saves the
 * picture. With no test split, the picture and the comparison use the validation split, and
 * `result` gains nothing. */
DdOutcome evaluate_test(DdTrainer *trainer, const char *dir, DdRecord *result, DdError *error);

#endif
