#include "runner/commands/command.h"

static int refuse(const Arguments *arguments, DdError *error)
{
    error_format(error, DD_BAD_INPUT, "'ddrun %s' is not built yet", arguments->command->name);
    return DD_BAD_INPUT;
}

const Command import_command = {
    .name = "import",
    .usage = "",
    .summary = "Not built yet",
    .details = "",
    .max_words = ANY_NUMBER,
    .run = refuse,
};
