/* What PRANC's methods add to a task. Under DD_METHOD_NORMAL, all that it adds is that `init` may
 * name a signature. */
#ifndef ENGINE_TASKS_PRANC_H
#define ENGINE_TASKS_PRANC_H

#include "engine/passes/derive.h"
#include "engine/tasks/task.h"

typedef struct {
    Derivation derivation;
    TensorSet signature; /* that `init` named */
} Pranc;

/* Each of these serves the TaskKind's function of the same name. */
bool pranc_check(const DdConfig *config, DdError *error);
/* `network` declares the task's network. */
bool pranc_plan(Pranc *pranc, const Task *task, const State *network, DdError *error);
void pranc_release(Pranc *pranc);
void pranc_load(const Pranc *pranc, const Task *task);
/* Follows task_train. */
void pranc_step(const Pranc *pranc, Graph *graph);
bool pranc_adopt(Pranc *pranc, const Task *task, TensorSet *weights, DdError *error);
bool pranc_weights_set(const Pranc *pranc, const Task *task, bool drawn, DdError *error);
bool pranc_saved_best(const Task *task, const Snapshot *snapshot, const char *dir, DdError *error);

#endif
