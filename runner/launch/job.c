#include "runner/launch/job.h"

#include <sqlite3.h>
#include <string.h>
#include <xxhash.h>
#include <yaml.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"
#include "runner/launch/signals.h"
#include "runner/launch/vgg_cache.h"
#include "runner/present/message.h"
#include "runner/store/results.h"
#include "runner/version.h"

static const double FINAL_IMPORT_WAIT_SECONDS = 5;

/* The engine's errors start with the key at fault, if there is one. Say where that was set. */
static bool add_origin(const Spec *spec, DdError *error)
{
    char key[64];
    snprintf(key, sizeof key, "%.*s", (int)strcspn(error->message, " :"), error->message);
    const char *origin = spec_origin(spec, key);
    return origin && error_prefix(error, "%s", origin);
}

static bool load_vgg(Job *job, DdError *error)
{
    if (setting_find("vgg_weights")->idle_because(job->spec.values))
        return true;
    const char *model = spec_text(&job->spec, "model"),
               *given = spec_text(&job->spec, "vgg_weights");
    char *path = given ? text_copy(given) : vgg_cache_path(model, error);
    bool ok = path != NULL;
    if (ok && !given && !file_exists(path))
        ok = error_set(
            error, DD_BAD_INPUT,
            "model: %s needs VGG's weights, and there is no %s; run 'ddrun fetch %s' where there "
            "is internet, or set vgg_weights to a safetensors file with torchvision's names",
            model, path, model);
    ok = ok && dd_trainer_vgg_from(job->trainer, path, job->vgg_fingerprint, error);
    free(path);
    return ok;
}

bool job_plan(Job *job, DdError *error)
{
    DdConfig config = spec_config(&job->spec);
    DdObserver observer = job_observer(job);
    spec_note_idle(&job->spec);
    job->trainer = dd_trainer_create(&config, &observer, error);
    if (!job->trainer || !load_vgg(job, error))
        return add_origin(&job->spec, error);
    const char *origin = spec_origin(&job->spec, "gr_mode");
    if (origin && config.device == DD_DEVICE_AUTO && config.gr_mode != DD_GRAPHS_AUTOTUNE &&
        strcmp(dd_trainer_plan(job->trainer)->device, "cpu") == 0)
        message_note("%s: gr_mode has no effect here, as the CPU captures no graphs; it stays in "
                     "the run's identity, as device is auto",
                     origin);
    return true;
}

bool job_load_init(Job *job, DdError *error)
{
    const char *path = spec_text(&job->spec, "init");
    return !path || dd_trainer_init_from(job->trainer, path, job->init_fingerprint, error) ||
           add_origin(&job->spec, error);
}

bool job_may_use_database(void)
{
    return getenv("SLURM_JOB_ID") == NULL;
}

bool job_prepare(Job *job, DdError *error)
{
    if (!job_plan(job, error) || !job_load_init(job, error))
        return false;
    spec_identity(&job->spec, dd_trainer_plan(job->trainer)->data_fingerprint,
                  job->init_fingerprint, job->vgg_fingerprint, job->identity);
    return job_open_run(job, results_run_id(job->results, job->identity, job->again), error);
}

bool job_open_run(Job *job, char *id, DdError *error)
{
    free(job->id);
    free(job->dir);
    history_free(&job->history);
    job->id = id;
    job->dir = results_run_dir(job->results, id);
    return history_read(job->dir, &job->history, error);
}

static json_t *library_versions(const DdPlan *plan)
{
    unsigned xxhash = XXH_versionNumber();
    return json_sprintf("%s, SQLite %s, libyaml %s, Jansson %s, xxHash %u.%u.%u, compiler %s",
                        plan->libraries, sqlite3_libversion(), yaml_get_version_string(),
                        jansson_version_str(), xxhash / 10000, xxhash / 100 % 100, xxhash % 100,
                        __VERSION__);
}

json_t *job_start_record(const Job *job)
{
    const DdPlan *plan = dd_trainer_plan(job->trainer);
    json_t *self = owner_self();
    // clang-format off
    json_t *run = json_pack("{s:s, s:o, s:s, s:i, s:s, s:s, s:s, s:s, s:o, s:I, s:s, s:s, s:s?, s:s?}",
        "host", field_text(self, "host"),
        "device_name", value_of_text(plan->device_name),
        "device_used", plan->device,
        "threads_used", plan->threads,
        "loader_used", plan->loader,
        "precision_used", plan->precision,
        "version", ddrun_version,
        "git_commit", ddrun_commit,
        "libraries", library_versions(plan),
        "parameters", (json_int_t)plan->parameters,
        "identity", job->identity,
        "data_fingerprint", plan->data_fingerprint,
        "init_fingerprint", *job->init_fingerprint ? job->init_fingerprint : NULL,
        "vgg_fingerprint", *job->vgg_fingerprint ? job->vgg_fingerprint : NULL);
    // clang-format on
    json_decref(self);
    return json_pack("{s:s, s:o, s:o}", "type", "start", "run", run, "settings",
                     spec_to_stored(&job->spec));
}

static void announce(const Job *job)
{
    const DdPlan *plan = dd_trainer_plan(job->trainer);
    message_line("run %s (%s): %ld train, %ld val and %ld test slices; %d thread%s on %s", job->id,
                 spec_text(&job->spec, "name"), plan->train_slices, plan->val_slices,
                 plan->test_slices, plan->threads, plan->threads == 1 ? "" : "s",
                 plan->device_name);
    const json_t *before = json_object_get(job->history.start, "run");
    json_int_t threads_before = json_integer_value(json_object_get(before, "threads_used"));
    if (before && (threads_before != plan->threads ||
                   strcmp(field_text(before, "device_name"), plan->device_name) != 0))
        message_note("it last ran with %lld threads on %s; the change is recorded, and the weights "
                     "will differ by rounding from an unbroken run's",
                     threads_before, field_text(before, "device_name"));
}

static bool record_end(Job *job, DdOutcome outcome, const char *reason, DdError *error)
{
    static const char *const STATUSES[] = {[DD_FINISHED] = "finished",
                                           [DD_STOPPED] = "interrupted",
                                           [DD_DIVERGED] = "diverged",
                                           [DD_ABORTED] = "failed"};
    json_t *record = json_pack("{s:s, s:s}", "type", "end", "status", STATUSES[outcome]);
    if (outcome == DD_FINISHED) {
        json_object_set(record, "values", job->result);
        json_object_set(record, "scores", job->scores);
        if (job->layers)
            json_object_set(record, "layers", job->layers);
    } else {
        json_object_set_new(record, "reason", value_of_text(reason));
    }
    if (job->timings)
        json_object_set(record, "timings", job->timings);
    return journal_append(&job->journal, record, error);
}

static int conclude(Job *job, DdOutcome outcome, DdError *error)
{
    if (outcome == DD_STOPPED) {
        DdError place = *error;
        error_format(error, DD_OK, "stopped by %s %s", signals_received(), place.message);
    }
    DdError unrecorded;
    if (!record_end(job, outcome, error->message, &unrecorded)) {
        if (outcome == DD_FINISHED) {
            *error = unrecorded;
            outcome = DD_ABORTED;
        } else {
            message_warning("%s", unrecorded.message);
        }
    }
    journal_close(&job->journal);
    job_update_database(job, FINAL_IMPORT_WAIT_SECONDS);

    if (outcome == DD_FINISHED)
        return DD_OK;
    if (outcome == DD_STOPPED) {
        message_line(
            "%s; the checkpoint is saved. To continue, repeat the command or use: ddrun resume %s",
            error->message, job->id);
        return EXIT_STOPPED;
    }
    error_add_context(error,
                      outcome == DD_DIVERGED ? "run %s diverged, and keeps its last good checkpoint"
                                             : "run %s failed",
                      job->id);
    return error->status = DD_FAILED;
}

static JournalClaim claim_attempt(Job *job, DdError *error)
{
    if (!folder_create(job->dir, error))
        return JOURNAL_FAILED;
    char *path = history_journal_path(job->dir, job->again ? 1 : job->history.latest_attempt + 1);
    JournalClaim claim = journal_create(&job->journal, path, job_start_record(job), error);
    free(path);
    return claim;
}

int job_train(Job *job, DdError *error)
{
    /* A run keeps the name that it started with. */
    json_t *first_name = json_object_get(json_object_get(job->history.start, "settings"), "name");
    if (first_name && !job->again)
        json_object_set(job->spec.values, "name", first_name);
    signals_catch();
    JournalClaim claim = claim_attempt(job, error);
    while (claim == JOURNAL_TAKEN && job->again)
        claim = job_open_run(job, results_run_id(job->results, job->identity, true), error)
                    ? claim_attempt(job, error)
                    : JOURNAL_FAILED;
    if (claim == JOURNAL_FAILED)
        return error->status;
    if (claim == JOURNAL_TAKEN) {
        message_line("run %s is already running: another process has just started it", job->id);
        return DD_OK;
    }
    announce(job);
    job->scores = json_array();
    return conclude(job, dd_trainer_run(job->trainer, job->dir, error), error);
}

void job_free(Job *job)
{
    dd_trainer_destroy(job->trainer);
    spec_free(&job->spec);
    history_free(&job->history);
    json_decref(job->scores);
    json_decref(job->result);
    json_decref(job->timings);
    json_decref(job->layers);
    free(job->id);
    free(job->dir);
    *job = (Job){0};
}
