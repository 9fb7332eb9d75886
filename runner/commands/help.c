#include <string.h>

#include "engine/support/alloc.h"
#include "runner/commands/command.h"
#include "runner/spec/settings.h"
#include "runner/spec/suggest.h"

static const char RUN_MEANING[] = "RUN is an id, the start of one, a name, or 'last'.";

void help_print_overview(FILE *stream)
{
    fputs(
        "ddrun trains DDNet on low-dose CT from a YAML spec, and keeps the results in SQLite.\n\n",
        stream);
    for (const Command *const *command = COMMANDS; *command; command++)
        fprintf(stream, "  ddrun %-7s%-25s%s\n", (*command)->name, (*command)->usage,
                (*command)->summary);
    fprintf(
        stream,
        "  ddrun --version\n\n%s\n"
        "Exit status: 0 done; 1 failed; 2 bad usage, spec or data; 75 stopped, checkpoint saved.\n",
        RUN_MEANING);
}

static void print_command(const Command *command)
{
    printf("usage: ddrun %s %s\n\n%s.\n%s", command->name, command->usage, command->summary,
           command->details);
    if (strstr(command->usage, "RUN"))
        puts(RUN_MEANING);
    putchar('\n');
    const Option *options[MAX_OPTIONS];
    for (int i = 0, count = command_options(command, options); i < count; i++) {
        const Option *option = options[i];
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
        width += printf("%s %s", option->name, option->value ? option->value : "");
        printf("%*s%s\n", 22 - width, "", option->help);
    }
}

static char *values_in_this_release(const Setting *setting)
{
    return setting->supported[0] ? words_join(setting->supported)
                                 : setting_describe_values(setting);
}

static void print_setting(const Setting *setting)
{
    char *values = values_in_this_release(setting);
    printf("%s: %s\n\n  values   %s\n", setting->key, setting->help, values);
    free(values);
    for (int i = 0; i < MAX_SYNONYMS && setting->synonyms[i].word; i++)
        printf("           %s means %s\n", setting->synonyms[i].word, setting->synonyms[i].means);
    printf("  default  %s\n", setting->fallback);
    if (setting->alias)
        printf("  2dnet    %s\n", setting->alias);
}

static void print_settings(Format format)
{
    Table table =
        table_create((const char *[]){"key", "default", "values", "2dnet", "meaning", NULL});
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        char *values = values_in_this_release(setting);
        if (!setting->legacy)
            json_array_append_new(table.rows,
                                  json_pack("[s,s,s,s?,s]", setting->key, setting->fallback, values,
                                            setting->alias, setting->help));
        free(values);
    }
    for (size_t i = 0; format == FORMAT_TABLE && i <= json_array_size(table.rows); i++) {
        /* Too wide for a terminal; `help KEY` has them. */
        json_t *line = i ? json_array_get(table.rows, i - 1) : table.columns;
        json_array_remove(line, 3);
        json_array_remove(line, 2);
    }
    table_print(&table, format);
    table_free(&table);
}

static int help(const Arguments *arguments, DdError *error)
{
    const char *topic = arguments->count ? arguments->words[0] : NULL;
    if (!topic) {
        help_print_overview(stdout);
    } else if (command_find(topic)) {
        print_command(command_find(topic));
    } else if (strcmp(topic, "settings") == 0) {
        print_settings(arguments->format);
    } else if (setting_find(topic)) {
        print_setting(setting_find(topic));
    } else {
        Suggestion suggestion = {.typed = topic};
        suggest_consider(&suggestion, "settings");
        for (const Command *const *command = COMMANDS; *command; command++)
            suggest_consider(&suggestion, (*command)->name);
        for (const Setting *setting = SETTINGS; setting->key; setting++)
            suggest_consider(&suggestion, setting->key);
        error_format(error, DD_BAD_INPUT, "no command or key is called '%s'%s", topic,
                     suggestion.hint);
        return DD_BAD_INPUT;
    }
    return DD_OK;
}

const Command help_command = {
    .name = "help",
    .usage = "[COMMAND|KEY|settings]",
    .summary = "Explain a command, a spec key, or all keys",
    .details = "",
    .max_words = 1,
    .prints_rows = true,
    .run = help,
};
