/* Decides which calls the held job's collector can do. */
#include "kernels/cuda/pending.cuh"

namespace
{

bool is_same(const Tensor &tensor, View view)
{
    View given = view_of(tensor);
    return given.data == view.data && given.pitch == view.pitch &&
           given.channels == view.channels && given.dtype == view.dtype;
}

/* The collector reads early, so it must not need what the pending calls are yet to write. */
bool is_ready(const Pending *pending, const Tensor &input)
{
    bool ready = input.dtype == DTYPE_F32;
    for (int i = 0; i < pending->member_count; i++)
        for (const Tensor &written : pending->members[i].out)
            ready &= !overlap(written, input);
    return ready;
}

/* The other blocks' stores may still be on their way when the collector makes its own. */
bool spares_the_job(const Pending *pending, const Call *call)
{
    const Call &held = pending->members[0];
    bool spares = true;
    for (const Tensor &large : held.out)
        for (const Tensor &written : call->out)
            spares &= is_same(large, pending->collector.totals) || !overlap(written, large);
    return spares;
}

bool join_norm(const Pending *pending, Collector &collector, const Call *call)
{
    View moments = view_of(call->in[0]), own = collector.totals;
    intptr_t offset = ((intptr_t)own.data - (intptr_t)moments.data) / (intptr_t)sizeof(float);
    if (offset < 0 || offset + own.channels > moments.channels || own.pitch != moments.pitch ||
        moments.channels > THREADS || !is_ready(pending, call->in[1]) ||
        !is_ready(pending, call->in[2]))
        return false;
    collector.offset = (int)offset;
    collector.norm = {moments, view_of(call->in[1]), view_of(call->in[2]), view_of(call->out[0]),
                      (float)call->attrs.epsilon};
    return true;
}

bool join_norm_back(const Pending *pending, Collector &collector, const Call *call)
{
    if (!is_same(call->in[0], collector.totals) || !is_ready(pending, call->in[1]) ||
        !is_ready(pending, call->in[2]))
        return false;
    collector.norm_back = {view_of(call->in[1]),  view_of(call->in[2]),
                           view_of(call->out[0]), view_of(call->out[1]),
                           view_of(call->out[2]), (float)call->attrs.epsilon};
    return true;
}

bool join_add(const Pending *pending, Collector &collector, const Call *call)
{
    int own = is_same(call->in[1], collector.norm_back.dmoments);
    if (!is_same(call->in[own], collector.norm_back.dmoments) ||
        !is_ready(pending, call->in[!own]) || call->out[0].dtype != DTYPE_F32 ||
        shape_pixels(call->out[0].shape) != MOMENT_ROWS)
        return false;
    collector.other = view_of(call->in[!own]);
    collector.sum = view_of(call->out[0]);
    return true;
}

Collector &start_collecting(Backend *backend, const Tensor &totals, int parts)
{
    int channels = (int)totals.shape.c;
    Collector &collector = held_collector(backend);
    collector = {(Mailbox *)device_of(backend)->mailbox, parts, channels,
                 (int)round_up(channels, 2)};
    collector.totals = view_of(totals);
    return collector;
}

} // namespace

void collect_moments(Backend *backend, const Tensor &moments, int64_t pixels, int parts)
{
    start_collecting(backend, moments, parts).share = 1 / (float)pixels;
}

void collect_norm_gradient(Backend *backend, const Tensor &dcoeffs, const Tensor &coeffs, int parts)
{
    Collector &collector = start_collecting(backend, dcoeffs, parts);
    collector.backward = true;
    collector.coeffs = view_of(coeffs);
}

void offer_moments(Backend *backend, int parts)
{
    device_of(backend)->pending->offered_parts = parts;
}

bool join_collector(Backend *backend, const Call *call)
{
    Pending *pending = device_of(backend)->pending;
    Collector &collector = pending->collector;
    if (pending->member_count == 0 || !spares_the_job(pending, call))
        return false;
    if (call->op == OP_MOMENTS) {
        const Tensor &made = pending->members[0].out[0];
        if (!pending->offered_parts || collector.parts || !is_same(call->in[0], view_of(made)) ||
            !shape_equal(call->in[0].shape, made.shape))
            return false;
        collect_moments(backend, call->out[0], shape_pixels(made.shape), pending->offered_parts);
    } else {
        OpKind next = !collector.backward     ? (collector.joined ? OP_NONE : OP_NORM_COEFFS)
                      : collector.joined == 0 ? OP_NORM_COEFFS_BACK
                      : collector.joined == 1 ? OP_ADD
                                              : OP_NONE;
        auto join = next == OP_NORM_COEFFS ? join_norm : next == OP_ADD ? join_add : join_norm_back;
        if (!collector.parts || call->op != next || !join(pending, collector, call))
            return false;
        collector.joined++;
    }
    pending->members[pending->member_count++] = *call;
    return true;
}
