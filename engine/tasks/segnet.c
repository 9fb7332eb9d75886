#include "engine/tasks/task.h"

const TaskKind segnet_task = {0};
