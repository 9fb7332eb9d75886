#include "runner/commands/command.h"

#include <string.h>

#include "engine/support/alloc.h"
#include "runner/spec/settings.h"
#include "runner/spec/suggest.h"
#include "runner/store/results.h"

const Command *const COMMANDS[] = {
    &run_command,    &resume_command, &check_command,  &ls_command,   &show_command, &sql_command,
    &export_command, &fetch_command,  &doctor_command, &help_command, NULL};

const Option OPTIONS[] = {
    {OPTION_OUTPUT, "--output", 'o', "FILE", "the file to write"},
    {OPTION_AGAIN, "--again", 0, NULL, "make a new run even if there is one with these settings"},
    {OPTION_FORCE, "--force", 0, NULL,
     "resume a run that last ran on another host, and has died there"},
    {OPTION_BEST, "--best", 0, NULL,
     "the weights of the epoch with the lowest val_loss; if pruned, a sparse one"},
    {OPTION_ALL, "--all", 0, NULL, "every column"},
    {OPTION_EPOCHS, "--epochs", 0, NULL, "a row for each epoch"},
    {OPTION_SCORES, "--scores", 0, NULL, "a row for each test image"},
    {OPTION_ATTEMPTS, "--attempts", 0, NULL,
     "a row for each time that the run was started or resumed"},
    {OPTION_LAYERS, "--layers", 0, NULL, "a row for each convolution of a pruned run"},
    {OPTION_FORMAT, "--format", 0, "FORMAT", "table, csv, json, markdown or latex"},
    {OPTION_RESULTS, "--results", 0, "DIR",
     "the results folder; else $DDRUN_RESULTS, else ./results"},
    {OPTION_HELP, "--help", 'h', NULL, "this help"},
    {0},
};

const Command *command_find(const char *name)
{
    for (const Command *const *command = COMMANDS; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return NULL;
}

static const Option *find_option(const char *word, DdError *error)
{
    char *name = text_format("%.*s", (int)strcspn(word, "="), word);
    Suggestion suggestion = {.typed = name};
    const Option *option = OPTIONS;
    for (; option->name; option++) {
        if (strcmp(option->name, name) == 0 || (name[1] == option->letter && strlen(name) == 2))
            break;
        suggest_consider(&suggestion, option->name);
    }
    if (!option->name && setting_find(name + strspn(name, "-")))
        error_format(error, DD_BAD_INPUT, "unknown option '%s'; write a setting as %s=VALUE", name,
                     name + strspn(name, "-"));
    else if (!option->name)
        error_format(error, DD_BAD_INPUT, "unknown option '%s'%s", name, suggestion.hint);
    free(name);
    return option->name ? option : NULL;
}

static bool store_option(const Option *option, const char *value, Arguments *arguments,
                         DdError *error)
{
    if (option->value ? !value || !*value : value != NULL)
        return error_set(error, DD_BAD_INPUT, "%s takes %s value", option->name,
                         option->value ? "a" : "no");
    arguments->given |= option->bit;
    if (option->bit == OPTION_RESULTS) {
        free(arguments->results);
        arguments->results = results_locate(value);
    } else if (option->bit == OPTION_OUTPUT) {
        arguments->output = value;
    } else if (option->bit == OPTION_FORMAT) {
        int format = words_find(FORMAT_NAMES, value);
        if (format < 0)
            return error_set(error, DD_BAD_INPUT, "--format must be %s, not '%s'", option->help,
                             value);
        arguments->format = (Format)format;
    }
    return true;
}

static bool split_options(int count, char **words, Arguments *arguments, DdError *error)
{
    bool options_ended = false;
    for (int i = 0; i < count; i++) {
        /* SQL may begin with a comment, "-- like this". */
        bool is_option = words[i][0] == '-' && words[i][1] && strncmp(words[i], "-- ", 3) != 0;
        if (options_ended || !is_option) {
            *ARRAY_PUSH(arguments->words, arguments->count) = words[i];
        } else if (strcmp(words[i], "--") == 0) {
            options_ended = true;
        } else {
            const Option *option = find_option(words[i], error);
            const char *value = strchr(words[i], '=');
            if (value)
                value++;
            else if (option && option->value && i + 1 < count)
                value = words[++i];
            if (!option || !store_option(option, value, arguments, error))
                return false;
        }
    }
    return true;
}

static bool take_command(Arguments *arguments, DdError *error)
{
    if (arguments->given & OPTION_HELP) {
        arguments->command = &help_command;
        arguments->count = arguments->count > 0;
        arguments->given &= OPTION_FORMAT;
        return true;
    }
    if (arguments->count == 0)
        return error_set(error, DD_BAD_INPUT, "no command; 'ddrun help' lists them");
    arguments->command = command_find(arguments->words[0]);
    if (!arguments->command) {
        Suggestion suggestion = {.typed = arguments->words[0]};
        for (const Command *const *command = COMMANDS; *command; command++)
            suggest_consider(&suggestion, (*command)->name);
        return error_set(error, DD_BAD_INPUT, "unknown command '%s'%s; 'ddrun help' lists them",
                         suggestion.typed, suggestion.hint);
    }
    memmove(arguments->words, arguments->words + 1,
            (size_t)--arguments->count * sizeof *arguments->words);
    return true;
}

bool arguments_parse(int count, char **words, Arguments *arguments, DdError *error)
{
    *arguments = (Arguments){.results = results_locate(NULL)};
    if (!split_options(count, words, arguments, error) || !take_command(arguments, error))
        return false;
    const Command *command = arguments->command;
    for (const Option *option = OPTIONS; option->name; option++)
        if (arguments->given & option->bit & ~(command->options | OPTION_RESULTS))
            return error_set(error, DD_BAD_INPUT, "'ddrun %s' has no option %s", command->name,
                             option->name);
    if (arguments->count < command->min_words || arguments->count > command->max_words)
        return error_set(error, DD_BAD_INPUT, "usage: ddrun %s %s", command->name, command->usage);
    return true;
}

void arguments_free(Arguments *arguments)
{
    free(arguments->words);
    free(arguments->results);
    *arguments = (Arguments){0};
}
