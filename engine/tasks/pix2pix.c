#include "engine/tasks/task.h"

const TaskKind pix2pix_task = {0};
