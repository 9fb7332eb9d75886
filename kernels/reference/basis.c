/* Reference kernels for weights that are computed from coefficients. */
#include "kernels/basis.h"

#include "kernels/reference/reference.h"

static double entry_at(const Call *call, int64_t j, int64_t i)
{
    BasisKind kind = (BasisKind)call->attrs.count;
    const Tensor *stored = &call->in[1];
    int64_t w = i / basis_entries_per_word(kind);
    uint32_t word = tensor_present(stored)
                        ? ((const uint32_t *)stored->data)[j * (stored->shape.c / 4) + w]
                        : basis_word(basis_row(call->attrs.key, call->attrs.first_channel + j), w);
    return basis_entry(kind, word, (int)(i % basis_entries_per_word(kind)));
}

static void multiply(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (to, call->out[0].shape) {
        double sum = 0;
        FOR_EACH_INDEX (from, call->in[0].shape)
            sum += get(&call->in[0], from) * (call->op == OP_BASIS_COMBINE
                                                  ? entry_at(call, from.c, to.c)
                                                  : entry_at(call, to.c, from.c));
        put(&call->out[0], to, call->attrs.gain * sum);
    }
}

static void gather_sum(Backend *backend, const Call *call, const Plan *plan)
{
    const Tensor *x = &call->in[0], *places = &call->in[1];
    FOR_EACH_INDEX (to, call->out[0].shape) {
        double sum = 0;
        for (int64_t row = 0; row < places->shape.w; row++) {
            int64_t place = ((const int64_t *)places->data)[index_offset(places, cell(row, to.c))];
            sum += place >= 0 && place < x->shape.c ? get(x, cell(0, place)) : 0;
        }
        put(&call->out[0], to, sum);
    }
}

const Kernel reference_basis_kernels[] = {
    {.name = "basis_combine_reference", .op = OP_BASIS_COMBINE, .run = multiply},
    {.name = "basis_project_reference", .op = OP_BASIS_PROJECT, .run = multiply},
    {.name = "gather_sum_reference", .op = OP_GATHER_SUM, .run = gather_sum},
    {0},
};
