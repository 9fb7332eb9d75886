/* The input is a TIFF's description. */
#include <math.h>

#include "engine/formats/imagej.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    ImageJDescription description = IMAGEJ_UNDESCRIBED;
    DdError error = {0};
    if (fuzz_outcome(imagej_parse(text, &description, &error), &error))
        fuzz_require(isfinite(description.slope) && description.slope != 0 &&
                     isfinite(description.intercept) && isfinite(description.images));
    free(text);
    return 0;
}
