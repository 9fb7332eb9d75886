/* The input is a params.sh, which is read and never run. */
#include "runner/import/params.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *notes = json_array();
    DdError error = {0};
    char *spec = params_to_spec("params.sh", &(Bytes){(char *)data, size}, NULL, 0, notes, &error);
    fuzz_outcome(spec != NULL, &error);
    free(spec);
    json_decref(notes);
    return 0;
}
