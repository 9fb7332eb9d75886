#include "engine/graph/state.h"

#include <assert.h>
#include <string.h>

#include "engine/support/alloc.h"

const StateEntry *state_find(const State *state, const char *name)
{
    for (size_t i = 0; i < state->count; i++)
        if (strcmp(state->entries[i].name, name) == 0)
            return &state->entries[i];
    return NULL;
}

Place state_declare(State *state, const StateEntry *entry)
{
    const StateEntry *existing = state_find(state, entry->name);
    if (existing) {
        assert(shape_equal(existing->shape, entry->shape));
        return existing->place;
    }
    Bank bank = entry->place.bank;
    assert(!state->memory[bank]);
    /* Parameters start on cache lines, which cuDNN's tensor-core engines also need. */
    size_t alignment = bank == BANK_PARAMETERS ? 64 : dtype_bytes(entry->dtype);
    StateEntry *added = ARRAY_PUSH(state->entries, state->count);
    *added = *entry;
    added->place.offset_bytes = (state->used_bytes[bank] + alignment - 1) / alignment * alignment;
    state->used_bytes[bank] = added->place.offset_bytes + state_entry_bytes(entry);
    return added->place;
}

size_t state_entry_bytes(const StateEntry *entry)
{
    return (size_t)shape_elements(entry->shape) * dtype_bytes(entry->dtype);
}

size_t state_bank_bytes(const State *state, Bank bank)
{
    return state->used_bytes[bank <= BANK_SECOND_MOMENTS ? BANK_PARAMETERS : bank];
}

size_t state_bytes(const State *state)
{
    size_t total = 0;
    for (Bank bank = BANK_PARAMETERS; bank < BANK_COUNT; bank++)
        total += state_bank_bytes(state, bank);
    return total;
}

int64_t state_parameter_count(const State *state)
{
    int64_t total = 0;
    for (size_t i = 0; i < state->count; i++)
        if (state->entries[i].place.bank == BANK_PARAMETERS)
            total += shape_elements(state->entries[i].shape);
    return total;
}

bool state_allocate(State *state)
{
    for (Bank bank = BANK_PARAMETERS; bank < BANK_COUNT; bank++) {
        state->memory[bank] = state->backend->alloc(state->backend, state_bank_bytes(state, bank));
        if (!state->memory[bank])
            return false;
    }
    return true;
}

void *state_address(const State *state, Place place)
{
    return state->memory[place.bank] + place.offset_bytes;
}

void *state_address_of(const State *state, const char *name)
{
    const StateEntry *entry = state_find(state, name);
    assert(entry);
    return state_address(state, entry->place);
}

void state_free(State *state)
{
    for (Bank bank = BANK_PARAMETERS; bank < BANK_COUNT; bank++)
        if (state->memory[bank])
            state->backend->free(state->backend, state->memory[bank]);
    free(state->entries);
    *state = (State){.backend = state->backend};
}
