#include "engine/tasks/task.h"

const TaskKind classification_task = {0};
