#include "runner/present/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine/support/alloc.h"

static const char ERASE_LINE[] = "\r\033[K";
static bool status_shown, muted;

void message_mute(void)
{
    muted = true;
}

char *text_printable(const char *text)
{
    char *copy = alloc_zeroed(strlen(text) + 1, strlen("\\x00")), *end = copy;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == 0x7F)
            end += snprintf(end, sizeof "\\x00", *c == '\n' ? "\\n" : "\\x%02x", *c);
        else
            *end++ = (char)*c;
    return copy;
}

__attribute__((format(printf, 2, 0))) static void print(const char *label, const char *format,
                                                        va_list arguments)
{
    if (muted)
        return;
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    char *printable = text_printable(text);
    fprintf(stderr, "%s%s%s\n", status_shown ? ERASE_LINE : "", label, printable);
    free(printable);
    status_shown = false;
}

#define DEFINE_MESSAGE(name, label)      \
    void name(const char *format, ...)   \
    {                                    \
        va_list arguments;               \
        va_start(arguments, format);     \
        print(label, format, arguments); \
        va_end(arguments);               \
    }

DEFINE_MESSAGE(message_line, "")
DEFINE_MESSAGE(message_note, "note: ")
DEFINE_MESSAGE(message_warning, "warning: ")
DEFINE_MESSAGE(message_error, "error: ")

void message_observe(void *context, DdSeverity severity, const char *text)
{
    (void)context;
    (severity == DD_WARNING ? message_warning : message_note)("%s", text);
}

bool message_has_screen(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void message_status(const char *text)
{
    if (muted || !message_has_screen())
        return;
    /* A line that wraps could not be erased. */
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "%s%.*s", ERASE_LINE, (size.ws_col ? size.ws_col : 80) - 1, text);
    status_shown = true;
}
