/* What the fuzz targets share. Each fuzz_NAME.c is a libFuzzer program; rules.mk builds them. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "engine/support/alloc.h"
#include "engine/support/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A promise of the parser's. Breaking it is a finding, as a crash is. */
#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Requires that a failure has a status and a message. Returns `ok`. */
bool fuzz_outcome(bool ok, const DdError *error);

/* The input up to its first NUL, in a block with no byte to spare. */
char *fuzz_text(const uint8_t *data, size_t size);

/* Empties a temporary folder, and returns its path. */
const char *fuzz_empty_folder(void);

/* Adds to a file in that folder, and returns a path that lasts until the next call. */
const char *fuzz_append(const char *name, const void *data, size_t size);

/* A safetensors file after `leading_bytes` zeros: the input's first line is its header, and the
 * rest its data. The length that comes before them is thus always right. */
Bytes fuzz_frame_tensors(const uint8_t *data, size_t size, size_t leading_bytes);

#endif
