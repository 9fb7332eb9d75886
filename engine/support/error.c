#include "engine/support/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(DdError *error, DdStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
}

void error_add_context(DdError *error, const char *format, ...)
{
    DdError original = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    strncat(error->message, ": ", sizeof error->message - strlen(error->message) - 1);
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, "%s", original.message);
}

void observer_say(const DdObserver *observer, DdSeverity severity, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (observer->message)
        observer->message(observer->context, severity, text);
}
