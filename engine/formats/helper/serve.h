/* Inside the helper program. Every C and C++ file of this folder is built into it. */
#ifndef ENGINE_FORMATS_HELPER_SERVE_H
#define ENGINE_FORMATS_HELPER_SERVE_H

#include "engine/formats/helper.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/support/error.h"

/* The reply starts empty, and its parts must come from malloc. An exception that escapes ends the
 * helper, which the caller reports as a damaged file. Errors must not quote a header's text. */
typedef bool HelperOperation(const Parcel *request, Parcel *reply, DdError *error);

void serve_register(const char *name, HelperOperation *operation);

/* Offers a function to helper_call, under its own name. */
#define HELPER_OPERATION(function)                                     \
    __attribute__((constructor)) static void register_##function(void) \
    {                                                                  \
        serve_register(#function, function);                           \
    }

/* Makes a copy of these bytes a part of the reply. */
void serve_give(Parcel *reply, int part, const void *data, size_t size);

/* Far more than a sound header takes, so that a busy machine cannot make one look damaged. */
#define HANG_SECONDS 10.0

/* From now until the operation returns, it ends the helper by taking more than this. */
void serve_limit(size_t more_bytes, double cpu_seconds);

#ifdef __cplusplus
}
#endif

#endif
