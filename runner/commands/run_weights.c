#include "runner/commands/run_weights.h"

#include "runner/present/message.h"

bool run_weights_check(const Job *job, DdWeights which, DdError *error)
{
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
    return true;
}
