#include "engine/tasks/measures.h"

#include <math.h>

#include "engine/support/alloc.h"

float *port_read(const Program *program, const char *port, DdError *error)
{
    float *values = alloc_zeroed((size_t)shape_elements(port_shape(program, port)), sizeof *values);
    if (program_read(program, port, values, error))
        return values;
    free(values);
    return NULL;
}

Guess guess_of(const float *logits, int64_t classes, int64_t label)
{
    int64_t chosen = 0;
    for (int64_t c = 1; c < classes; c++)
        chosen = logits[c] > logits[chosen] ? c : chosen;
    double sum = 0;
    for (int64_t c = 0; c < classes; c++)
        sum += exp((double)logits[c] - logits[chosen]);
    double cross_entropy = log(sum) + logits[chosen] - logits[label];
    return (Guess){cross_entropy, chosen == label && isfinite(cross_entropy)};
}
