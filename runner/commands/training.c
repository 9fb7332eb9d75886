#include "runner/commands/training.h"

#include "runner/commands/summary.h"
#include "runner/present/message.h"

/* A finished run whose final weights were damaged can be mended from the checkpoint before. */
static bool needs_mending(const Job *job)
{
    DdError ignored;
    return dd_checkpoint_exists(job->dir) &&
           !dd_checkpoint_verify(job->dir, DD_WEIGHTS_LAST, &ignored);
}

bool training_is_due(const Job *job, const Arguments *arguments)
{
    const History *history = &job->history;
    if (job->again)
        return true;
    if (history_is(history, "running"))
        return option_given(arguments, "--force") && history->owner == OWNER_ELSEWHERE;
    if (history_is(history, "finished"))
        return arguments->command == &resume_command && needs_mending(job);
    return !history_is(history, "diverged");
}

static int skip(const Job *job, DdError *error)
{
    const History *history = &job->history;
    const char *name = field_text(json_object_get(history->start, "settings"), "name");
    const json_t *owner = json_object_get(history->start, "owner");
    if (history_is(history, "diverged")) {
        error_format(error, DD_FAILED, "run %s (%s) has already diverged, so it is skipped: %s",
                     job->id, name, field_text(history->end, "reason"));
        return DD_FAILED;
    }
    if (history_is(history, "finished"))
        message_line("run %s (%s) is already finished, so it is skipped; 'ddrun run --again' makes "
                     "a new one",
                     job->id, name);
    else
        message_line("run %s (%s) is already running, as process %lld on %s, so it is skipped",
                     job->id, name, json_integer_value(json_object_get(owner, "pid")),
                     field_text(owner, "host"));
    if (json_is_true(json_object_get(job->spec.values, "profile")) && !history->timings)
        message_note("profile has no effect on a run that is skipped");
    if (history_is(history, "running") && history->owner == OWNER_ELSEWHERE)
        message_note("that host cannot be seen from here; if the run has died there, use: ddrun "
                     "resume --force %s",
                     job->id);
    return DD_OK;
}

int training_carry_out(Job *job, const Arguments *arguments, DdError *error)
{
    int status = training_is_due(job, arguments) ? job_train(job, error) : skip(job, error);
    DdError unprinted; /* the status is the run's, whatever becomes of the summary */
    if (status == DD_OK && !summary_print_run(job->results, job->id, arguments->format, &unprinted))
        message_warning("%s", unprinted.message);
    return status;
}

int training_run_spec(const Spec *spec, const Arguments *arguments, DdError *error)
{
    Job job = {.results = arguments->results,
               .again = option_given(arguments, "--again"),
               .spec = {json_deep_copy(spec->values), json_deep_copy(spec->origins)}};
    int status =
        job_prepare(&job, error) ? training_carry_out(&job, arguments, error) : (int)error->status;
    job_free(&job);
    return status;
}
