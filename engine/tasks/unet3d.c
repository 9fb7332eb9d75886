#include "engine/tasks/task.h"

const TaskKind unet3d_task = {0};
