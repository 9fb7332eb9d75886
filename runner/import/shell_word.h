/* One word of a shell script, with its quotes removed and its variables expanded. */
#ifndef RUNNER_IMPORT_SHELL_WORD_H
#define RUNNER_IMPORT_SHELL_WORD_H

#include <jansson.h>

#include "engine/support/error.h"

enum { SHELL_MAX_WORD = 1024, SHELL_MAX_DEPTH = 32 };

typedef struct {
    const char *file, *at;
    int line, nesting;
    json_t *variables;
    json_t *pending; /* what the current command sets, which may or may not last */
    bool sees_pending;
    json_t *notes;
    DdError *error;
} ShellReader;

typedef struct {
    char text[SHELL_MAX_WORD + 1];
    size_t length;
    const char *unknown; /* why only running the script could tell, or NULL */
    const char *assumed; /* what had to be assumed, or NULL */
} ShellWord;

/* Reads up to the next blank or operator. */
bool shell_read_word(ShellReader *reader, ShellWord *word);

/* From an opening parenthesis to just past its partner. */
bool shell_skip_parentheses(ShellReader *reader);

/* The length of the variable's name that `text` starts with, or 0. */
size_t shell_name_length(const char *text);

/* Adds the variable to those that are pending. */
void shell_assign(ShellReader *reader, const char *name, size_t length, const char *value,
                  const ShellWord *from);

/* NULL if the script has not set it. */
json_t *shell_lookup(const ShellReader *reader, const char *name, size_t length);

/* Whole numbers and variables with + - * / % and parentheses. False for anything else. */
bool shell_arithmetic(const ShellReader *reader, const char *text, long long *result);

/* Returns false. */
bool shell_refuse(const ShellReader *reader, int line, const char *problem);

#endif
