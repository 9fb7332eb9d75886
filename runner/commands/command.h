/* The subcommands, and their arguments. */
#ifndef RUNNER_COMMANDS_COMMAND_H
#define RUNNER_COMMANDS_COMMAND_H

#include <stdio.h>

#include "engine/support/error.h"
#include "runner/present/table.h"

typedef enum {
    OPTION_RESULTS = 1 << 0,
    OPTION_FORMAT = 1 << 1,
    OPTION_OUTPUT = 1 << 2,
    OPTION_AGAIN = 1 << 3,
    OPTION_FORCE = 1 << 4,
    OPTION_BEST = 1 << 5,
    OPTION_ALL = 1 << 6,
    OPTION_EPOCHS = 1 << 7,
    OPTION_SCORES = 1 << 8,
    OPTION_ATTEMPTS = 1 << 9,
    OPTION_LAYERS = 1 << 10,
    OPTION_HELP = 1 << 11,
} OptionBit;

typedef struct {
    OptionBit bit;
    const char *name; /* NULL ends the list */
    char letter;
    const char *value; /* what its value is called, if it takes one */
    const char *help;
} Option;

extern const Option OPTIONS[];

typedef struct Command Command;

typedef struct {
    const Command *command;
    char **words; /* all that is not the command or an option */
    int count;
    unsigned given; /* OptionBits */
    char *results;
    const char *output;
    Format format;
} Arguments;

enum { ANY_NUMBER = 1 << 30 };

struct Command {
    const char *name, *usage, *summary, *details;
    int min_words, max_words;
    unsigned options;
    /* Returns the exit status. If that is not 0, an error whose status is set is printed. */
    int (*run)(const Arguments *arguments, DdError *error);
};

extern const Command run_command, resume_command, check_command, ls_command, show_command,
    sql_command, export_command, fetch_command, doctor_command, help_command;

/* Ends with NULL. */
extern const Command *const COMMANDS[];

/* Options may come anywhere. The arguments must be freed even on failure. */
bool arguments_parse(int count, char **words, Arguments *arguments, DdError *error);
void arguments_free(Arguments *arguments);

const Command *command_find(const char *name);

static inline int exit_status(bool ok, const DdError *error)
{
    return ok ? DD_OK : (int)error->status;
}

void help_print_overview(FILE *stream);

#endif
