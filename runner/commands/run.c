#include "runner/commands/training.h"

static int run(const Arguments *arguments, DdError *error)
{
    Job job = {.results = arguments->results, .again = arguments->given & OPTION_AGAIN};
    int status = job_prepare(&job, arguments->words, arguments->count, error)
                     ? training_carry_out(&job, arguments, error)
                     : (int)error->status;
    job_free(&job);
    return status;
}

const Command run_command = {
    .name = "run",
    .usage = "SPEC [key=value ...]",
    .summary = "Train, validating each epoch, then test",
    .details = "Each key=value overrides the spec; write a list as key=[a,b].\n"
               "The same settings on the same data are the same run. It is skipped if it is\n"
               "finished, diverged or live, and otherwise resumed from its checkpoint.\n",
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .options = OPTION_AGAIN | OPTION_FORMAT,
    .run = run,
};
