/* The parsers that we wrote, on sound and on damaged input. */
#include <string.h>

#include "engine/formats/imagej.h"
#include "tests/unit/unit.h"

static TensorSet random_set(Random *random)
{
    const DType dtypes[] = {DTYPE_F32, DTYPE_F64, DTYPE_I64, DTYPE_U8};
    TensorSet set = {.metadata = json_pack("{s:s}", "note", "\"quoted\"")};
    for (char name[] = "a"; name[0] < 'f'; name[0]++) {
        Dims dims = {.rank = (int)random_below(random, 4)};
        for (int i = 0; i < dims.rank; i++)
            dims.size[i] = random_below(random, 4);
        DType dtype = dtypes[random_below(random, 4)];
        uint8_t *data = tensor_set_add(&set, "tensor.", name, dtype, dims);
        for (size_t i = 0; i < dims_elements(&dims) * dtype_bytes(dtype); i++)
            data[i] = (uint8_t)random_below(random, 256);
    }
    return set;
}

static void safetensors_round_trip_exactly(void **state)
{
    Random random = random_stream(0, "round trip", 0);
    for (int round = 0; round < 100; round++) {
        TensorSet set = random_set(&random), decoded;
        Bytes bytes = safetensors_encode(&set, 0);
        DdError error;
        assert_true(safetensors_decode(bytes.data, bytes.size, &decoded, &error));
        Bytes again = safetensors_encode(&decoded, 0);
        assert_int_equal(decoded.count, set.count);
        assert_int_equal(again.size, bytes.size);
        assert_memory_equal(again.data, bytes.data, bytes.size);
        free(bytes.data);
        free(again.data);
        tensor_set_free(&set);
        tensor_set_free(&decoded);
    }
}

/* The sanitizers judge what happens inside; here, a refusal must say why. */
static void damaged_safetensors_are_refused_or_read_safely(void **state)
{
    Random random = random_stream(0, "damage", 0);
    int refused = 0;
    for (int round = 0; round < 2000; round++) {
        TensorSet set = random_set(&random), decoded;
        Bytes bytes = safetensors_encode(&set, 0);
        bool cut = round % 2;
        size_t at = random_below(&random, (int64_t)bytes.size), size = cut ? at : bytes.size;
        bytes.data[at] = "0123456789-,[]\"e\xFF"[random_below(&random, 17)];
        char *exact = memcpy(alloc_zeroed(size, 1), bytes.data, size);
        DdError error = {0};
        bool ok = safetensors_decode(exact, size, &decoded, &error);
        assert_true(ok ? !cut : error.status == DD_BAD_INPUT && decoded.count == 0);
        refused += !ok && !cut;
        free(exact);
        free(bytes.data);
        tensor_set_free(&set);
        tensor_set_free(&decoded);
    }
    assert_true(refused > 300);
}

static void imagej_descriptions_give_the_calibration(void **state)
{
    ImageJDescription parsed = IMAGEJ_UNDESCRIBED;
    DdError error;
    assert_true(
        imagej_parse("ImageJ=1.53t\r\nimages=3\r\ncf=0\r\nc0=-1.024E3\r\nc1=2.0", &parsed, &error));
    assert_true(parsed.intercept == -1024 && parsed.slope == 2 && parsed.images == 3);
    assert_true(imagej_parse("{\"shape\": [2, 2]} abc0=5", &parsed, &error));
    assert_true(parsed.intercept == -1024 && parsed.slope == 2);
    assert_true(imagej_parse("c0=7", &parsed, &error));
    assert_true(parsed.intercept == 7 && parsed.slope == 1);
    const char *const broken[] = {"c0=",  "c0=\n5",     "c0=12,5",   "c1=nan",
                                  "c1=0", "channels=3", "cf=3\nc0=1"};
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        assert_false(imagej_parse(broken[i], &parsed, &error));
}

SUITE(format_suite, cmocka_unit_test(safetensors_round_trip_exactly),
      cmocka_unit_test(damaged_safetensors_are_refused_or_read_safely),
      cmocka_unit_test(imagej_descriptions_give_the_calibration));
