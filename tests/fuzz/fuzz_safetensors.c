/* The input is read as a file, and again as a line of header followed by data. */
#include <string.h>

#include "engine/formats/safetensors.h"
#include "tests/fuzz/fuzz.h"

static bool is_anything(const void *context, const char *name)
{
    return strcmp(name, "__metadata__") != 0;
}

static void require_same_tensors(const TensorSet *a, const TensorSet *b)
{
    fuzz_require(a->count == b->count);
    for (size_t t = 0; t < a->count; t++) {
        const NamedTensor *tensor = &a->tensors[t];
        const NamedTensor *twin = tensor_set_find(b, "", tensor->name);
        fuzz_require(twin && twin->dtype == tensor->dtype && twin->dims.rank == tensor->dims.rank);
        for (int i = 0; i < tensor->dims.rank; i++)
            fuzz_require(twin->dims.size[i] == tensor->dims.size[i]);
        size_t bytes = tensor_bytes(tensor);
        fuzz_require(memcmp(tensor->data, twin->data, bytes) == 0);
    }
}

/* What is read whole must be the same when it is streamed, and when it is written and read again.
 */
static void read_every_way(const char *data, size_t size)
{
    TensorSet whole, streamed, rewritten;
    DdError error = {0};
    bool decoded = fuzz_outcome(safetensors_decode(data, size, &whole, &error), &error);

    FILE *stream = fmemopen((void *)data, size, "r");
    bool read =
        fuzz_outcome(safetensors_read_some(stream, is_anything, NULL, &streamed, &error), &error);
    fclose(stream);
    if (decoded && read)
        require_same_tensors(&whole, &streamed);

    if (decoded && whole.count) {
        Bytes bytes = safetensors_encode(&whole, 0);
        fuzz_require(safetensors_decode(bytes.data, bytes.size, &rewritten, &error));
        require_same_tensors(&whole, &rewritten);
        tensor_set_free(&rewritten);
        free(bytes.data);
    }
    tensor_set_free(&whole);
    tensor_set_free(&streamed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_every_way((const char *)data, size);
    Bytes framed = fuzz_frame_tensors(data, size, 0);
    read_every_way(framed.data, framed.size);
    free(framed.data);
    return 0;
}
