/* A kernel that starts early may read weights while the one before it still runs. Here kernels take
 * turns, so instead the read fails if that one touched the same word. */
#include "tests/cuda/emulator.h"

namespace emulator
{

Range watched;
uint64_t work_number = 1;

static std::vector<uint64_t> last_touched_by;

void note_access(uintptr_t address)
{
    last_touched_by[(address - watched.begin) / sizeof(float)] = work_number;
}

void check_early_read(uintptr_t address)
{
    if (watched.begin != recent_allocation.begin || watched.end != recent_allocation.end) {
        watched = recent_allocation;
        last_touched_by.assign((watched.end - watched.begin) / sizeof(float) + 1, 0);
    }
    if (started_early &&
        last_touched_by[(address - watched.begin) / sizeof(float)] == work_number - 1)
        fail("weights were read while the previous kernel may be writing them");
}

} // namespace emulator
