/* Filling in a DdError. The functions return false, so that a caller can return their result. */
#ifndef ENGINE_SUPPORT_ERROR_H
#define ENGINE_SUPPORT_ERROR_H

#include "engine/engine.h"

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

PRINTF_LIKE(3) void error_format(DdError *error, DdStatus status, const char *format, ...);

/* Puts "<context>: " before the message. */
PRINTF_LIKE(2) void error_add_context(DdError *error, const char *format, ...);

/* Macros, so that the compiler and the analyser see the constant result. */
#define error_set(error, ...) (error_format(error, __VA_ARGS__), error_false())
#define error_prefix(error, ...) (error_add_context(error, __VA_ARGS__), error_false())

static inline bool error_false(void)
{
    return false;
}

PRINTF_LIKE(3)
void observer_say(const DdObserver *observer, DdSeverity severity, const char *format, ...);

#endif
