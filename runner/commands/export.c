#include "runner/commands/command.h"
#include "runner/launch/job.h"
#include "runner/present/message.h"
#include "runner/store/query.h"

static bool export_run(const Job *job, const Arguments *arguments, DdError *error)
{
    DdWeights which = option_given(arguments, "--best") ? DD_WEIGHTS_BEST : DD_WEIGHTS_LAST;
    if (!dd_checkpoint_exists(job->dir))
        return error_set(error, DD_FAILED, "run %s has no checkpoints in %s", job->id, job->dir);
    if (which == DD_WEIGHTS_BEST && json_array_size(job->history.epochs) == 0)
        return error_set(error, DD_FAILED, "run %s has finished no epoch, so none is best",
                         job->id);
    if (!dd_checkpoint_verify(job->dir, which, error)) {
        if (which == DD_WEIGHTS_BEST)
            message_note("'ddrun run --again' with the run's spec trains the same weights again");
        else if (!history_is(&job->history, "diverged"))
            message_note("'ddrun resume %s' mends a run from its checkpoint before", job->id);
        return false;
    }
    if (!history_is(&job->history, "finished"))
        message_warning("run %s is %s, so these are its %s weights so far, and not final ones",
                        job->id, history_status(&job->history),
                        which == DD_WEIGHTS_BEST ? "best" : "latest saved");
    return dd_export(job->dir, which, option_value(arguments, "--output"), error);
}

static int export(const Arguments *arguments, DdError *error)
{
    if (!option_value(arguments, "--output")) {
        error_format(error, DD_BAD_INPUT, "usage: ddrun export %s", export_command.usage);
        return DD_BAD_INPUT;
    }
    Job job = {.results = arguments->results};
    char *id = query_run_id_in(arguments->results, arguments->words[0], error);
    bool ok = id && job_open_run(&job, id, error) && export_run(&job, arguments, error);
    job_free(&job);
    return exit_status(ok, error);
}

static const Option OPTIONS[] = {
    {"--output", 'o', "FILE", "the file to write"},
    {"--best", 0, NULL,
     "the weights of the epoch with the lowest val_loss; if pruned, a sparse one"},
    {0},
};

const Command export_command = {
    .name = "export",
    .usage = "RUN -o FILE.safetensors",
    .summary = "Write a run's weights for PyTorch",
    .details = "The file is a state dict with 2dnet's names and shapes. It holds no id, name or\n"
               "time, so equal weights give equal files.\n",
    .min_words = 1,
    .max_words = 1,
    .options = OPTIONS,
    .run = export,
};
