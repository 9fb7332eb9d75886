/* GDCM and nifti_clib run in a helper program, lib/ddrun/ddrun-formats. On a damaged file they may
 * abort, hang, exhaust memory or print a header's text, and there none of it reaches ddrun. */
#ifndef ENGINE_FORMATS_HELPER_H
#define ENGINE_FORMATS_HELPER_H

#include "engine/engine.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { PARCEL_PARTS = 4 };

/* What passes either way: a few runs of bytes, such as a path, a struct and pixels. */
typedef struct {
    struct {
        void *data;
        size_t size;
    } parts[PARCEL_PARTS];
} Parcel;

/* Has an idle helper, or a new one, run the operation of this name. Safe to call from many
 * threads. `reply` may be NULL; otherwise the caller frees it. Errors do not name the file. */
bool helper_call(const char *operation, const Parcel *request, Parcel *reply, DdError *error);

/* Of a parcel that was received. Each of its parts is from malloc, and is followed by a NUL. */
void parcel_free(Parcel *parcel);

/* Ends the idle helpers, to give back their memory. They also end when this process does. */
void helper_release(void);

#ifdef __cplusplus
}
#endif

#endif
