#include "runner/commands/training.h"

static int run(const Arguments *arguments, DdError *error)
{
    Spec spec;
    int status = spec_from_file(&spec, arguments->words[0], arguments->words + 1,
                                arguments->count - 1, error)
                     ? training_run_spec(&spec, arguments, error)
                     : (int)error->status;
    spec_free(&spec);
    return status;
}

static const Option OPTIONS[] = {
    {"--again", 0, NULL, "make a new run even if there is one with these settings"},
    {0},
};

const Command run_command = {
    .name = "run",
    .usage = "SPEC [key=value ...]",
    .summary = "Train, validating each epoch, then test",
    .details = "Each key=value overrides the spec; write a list as key=[a,b].\n"
               "The same settings on the same data are the same run. It is skipped if it is\n"
               "finished, diverged or live, and otherwise resumed from its checkpoint.\n",
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .options = OPTIONS,
    .prints_rows = true,
    .run = run,
};
