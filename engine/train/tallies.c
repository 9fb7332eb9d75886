#include "engine/train/tallies.h"

#include <string.h>

#include "engine/passes/passes.h"
#include "engine/passes/program.h"
#include "engine/support/alloc.h"
#include "engine/train/record.h"

static const char *tally_name(const StateEntry *entry)
{
    size_t length = strlen(TALLY_PREFIX);
    return strncmp(entry->name, TALLY_PREFIX, length) == 0 ? entry->name + length : NULL;
}

void tallies_clear(const State *state)
{
    double zero = 0;
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++)
        if (tally_name(entry) || strcmp(entry->name, SKIPPED_STEPS_ENTRY) == 0)
            state->backend->upload(state->backend, state_address(state, entry->place), &zero,
                                   sizeof zero);
}

static double real_in(const char *bank, const StateEntry *entry)
{
    const void *value = bank + entry->place.offset_bytes;
    return entry->dtype == DTYPE_F64 ? *(const double *)value : *(const float *)value;
}

bool tallies_read(const State *state, int64_t samples, Tallies *tallies, DdError *error)
{
    size_t bytes = state_bank_bytes(state, BANK_CONTROL);
    char *bank = alloc_zeroed(bytes, 1);
    bool ok = device_read(state->backend, bank, state->memory[BANK_CONTROL], bytes, error);
    const StateEntry *scale = state_find(state, LOSS_SCALE_ENTRY);
    *tallies = (Tallies){.loss_scale = scale ? real_in(bank, scale) : 1,
                         .skipped_steps = real_in(bank, state_find(state, SKIPPED_STEPS_ENTRY))};
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++)
        if (tally_name(entry))
            record_add(&tallies->means, "train_", tally_name(entry),
                       real_in(bank, entry) / (double)samples);
    free(bank);
    return ok;
}
