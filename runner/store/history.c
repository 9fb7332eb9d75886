#include "runner/store/history.h"

#include <string.h>
#include <sys/stat.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"
#include "engine/support/fingerprint.h"
#include "engine/support/text.h"
#include "runner/slurm/queue.h"
#include "runner/store/history_records.h"
#include "runner/support/value.h"

static const char ATTEMPT_PREFIX[] = "attempt-", QUEUE_INFIX[] = ".queue-";

char *history_journal_path(const char *dir, int attempt)
{
    return text_format("%s/%s%06d%s", dir, ATTEMPT_PREFIX, attempt, JOURNAL_SUFFIX);
}

/* Keeps count of the attempts, and of the queue's records after the latest. */
static void note_position(History *history, const char *name)
{
    if (!text_starts_with(name, ATTEMPT_PREFIX))
        return;
    char *rest;
    long number = strtol(name + strlen(ATTEMPT_PREFIX), &rest, 10);
    if (strcmp(rest, JOURNAL_SUFFIX) == 0 && number > 0 && number < 1000000) {
        history->latest_attempt = (int)number;
        history->queue_records = 0;
    } else if (text_starts_with(rest, QUEUE_INFIX)) {
        history->queue_records = (int)(strtoul(rest + strlen(QUEUE_INFIX), NULL, 10) % 1000000);
    }
}

static void replace(json_t **slot, json_t *record)
{
    json_decref(*slot);
    *slot = json_incref(record);
}

static json_t *latest_row(const History *history)
{
    return json_array_get(history->attempts, json_array_size(history->attempts) - 1);
}

json_t *history_last_started(const History *history)
{
    return json_array_get(history->attempts,
                          json_array_size(history->attempts) - 1 - history->last_unstarted);
}

/* Adds a row to the attempts. It replaces the last one if that attempt never started. */
static void add_row(History *history, const json_t *record, const json_t *job, bool started)
{
    if (history->last_unstarted)
        json_array_remove(history->attempts, json_array_size(history->attempts) - 1);
    json_t *previous = latest_row(history);
    if (previous && value_is_word(json_object_get(previous, "status"), "running"))
        json_object_update_new(previous, json_pack("{s:s, s:s}", "status", "lost", "reason",
                                                   "a later attempt took over"));
    json_t *row =
        json_pack("{s:i, s:O?, s:s, s:O*}", "attempt", history->latest_attempt + !started,
                  "started_at", json_object_get(record, "time"), "status",
                  started ? "running" : "queued", "slurm_job", json_object_get(job, "job"));
    json_object_update(row, json_object_get(record, "run"));
    json_array_append_new(history->attempts, row);
    history->last_unstarted = !started;
    replace(&history->end, NULL);
}

/* In 0.1.0, which had no loss.mse, the model ddnet stored a loss.vgg that it ignored. */
static void set_start(History *history, json_t *record)
{
    json_t *settings = json_object_get(record, "settings");
    if (!json_object_get(settings, "loss.mse") &&
        value_is_word(json_object_get(settings, "model"), "ddnet"))
        json_object_set_new(settings, "loss.vgg", json_real(0));
    replace(&history->start, record);
}

static void apply_start(History *history, json_t *record)
{
    const json_t *job = json_object_get(json_object_get(record, "owner"), "slurm");
    add_row(history, record, job, true);
    set_start(history, record);
    if (!slurm_job_same(job, json_object_get(history->submission, "slurm")))
        replace(&history->submission, NULL);
}

void history_await_job(History *history)
{
    if (history->last_unstarted)
        return;
    /* Requeued, so it has waited since its last attempt. */
    const json_t *last = latest_row(history);
    json_t *since =
        json_object_get(last, json_object_get(last, "ended_at") ? "ended_at" : "started_at");
    add_row(history, history->submission, json_object_get(history->submission, "slurm"), false);
    json_object_set(latest_row(history), "started_at", since);
}

static void apply_queued(History *history, json_t *record)
{
    const json_t *job = json_object_get(record, "slurm");
    if (!json_object_get(job, "job") || !json_object_get(job, "cluster"))
        return;
    add_row(history, record, job, false);
    set_start(history, record);
    replace(&history->submission, record);
}

/* A run that goes back to before the last of its pruning does that again. */
static void drop_pruning_unless_past(History *history, const json_t *began)
{
    const json_t *settings = json_object_get(history->start, "settings");
    json_int_t rises = field_integer(settings, "prune.epochs");
    json_int_t pruned_after = field_integer(settings, "epochs") + (rises > 0 ? rises - 1 : 0);
    json_int_t epochs_done = field_integer(began, "epochs_done");
    bool mid_epoch = field_integer(began, "steps_done") > 0;
    if (mid_epoch ? epochs_done < pruned_after : epochs_done <= pruned_after) {
        replace(&history->pruned, NULL);
        replace(&history->layers, NULL);
    }
}

/* Epochs past a checkpoint that a run went back to are trained, and recorded, again. */
static void drop_epochs_after(History *history, double epoch)
{
    for (size_t count = json_array_size(history->epochs); count > 0; count--)
        if (json_number_value(
                json_object_get(json_array_get(history->epochs, count - 1), "epoch")) > epoch)
            json_array_remove(history->epochs, count - 1);
}

static void apply_end(History *history, json_t *record)
{
    json_t *row = latest_row(history);
    json_object_set(row, "status", json_object_get(record, "status"));
    json_object_set(row, "reason", json_object_get(record, "reason"));
    if (!value_is_word(json_object_get(record, "status"), "lost")) /* nobody saw when that ended */
        json_object_set(row, "ended_at", json_object_get(record, "time"));
    replace(&history->end, record);
    if (json_object_get(record, "timings"))
        replace(&history->timings, json_object_get(record, "timings"));
    if (value_is_word(json_object_get(record, "status"), "finished")) {
        replace(&history->result, record);
        replace(&history->layers, json_object_get(record, "layers"));
        history->retrained = false;
    }
}

static void apply_dequeued(History *history, json_t *record)
{
    if (!slurm_job_same(json_object_get(record, "slurm"),
                        json_object_get(history->submission, "slurm")))
        return;
    if (json_object_get(record, "status")) {
        history_await_job(history);
        apply_end(history, record);
        json_object_del(latest_row(history), "ended_at"); /* it was only noticed then */
    }
    replace(&history->submission, NULL);
}

/* An attempt's first end counts, unless it is a stop that a rank's failure brought about: mpirun
 * ends a failed job with SIGTERM, which the ranks may live to obey. */
static bool end_counts(const History *history, const json_t *record)
{
    return !history->end ||
           (value_is_word(json_object_get(history->end, "status"), "interrupted") &&
            value_is_word(json_object_get(record, "status"), "failed"));
}

/* Records of a type that this release does not know are passed over. */
static void apply(History *history, json_t *record)
{
    const json_t *type = json_object_get(record, "type");
    if (value_is_word(type, "start")) {
        apply_start(history, record);
    } else if (value_is_word(type, "queued")) {
        apply_queued(history, record);
    } else if (value_is_word(type, "dequeued")) {
        apply_dequeued(history, record);
    } else if (value_is_word(type, "unstarted")) {
        add_row(history, record, NULL, false);
        set_start(history, record);
        apply_end(history, record);
    } else if (value_is_word(type, "began")) {
        json_t *epochs_done = json_object_get(record, "epochs_done");
        drop_epochs_after(history, (double)json_integer_value(epochs_done));
        drop_pruning_unless_past(history, record);
        history->retrained = true;
        json_object_set(latest_row(history), "from_epoch", epochs_done);
        json_object_set(latest_row(history), "from_step", json_object_get(record, "steps_done"));
    } else if (value_is_word(type, "epoch")) {
        json_t *values = json_object_get(record, "values");
        double epoch = json_number_value(json_object_get(values, "epoch"));
        json_t *last = json_array_get(history->epochs, json_array_size(history->epochs) - 1);
        if (json_number_value(json_object_get(last, "epoch")) >= epoch)
            drop_epochs_after(history, epoch - 1);
        json_array_append(history->epochs, values);
    } else if (value_is_word(type, "pruned")) {
        replace(&history->pruned, record);
        replace(&history->layers, json_object_get(record, "layers"));
    } else if (value_is_word(type, "end") && end_counts(history, record)) {
        apply_end(history, record);
    }
}

bool history_read_journals(const char *dir, History *history, DdError *error)
{
    *history =
        (History){.attempts = json_array(), .epochs = json_array(), .remarks = remarks_create()};
    Listing files = {0};
    bool ok = !file_exists(dir) || folder_list(dir, &files, error);
    for (size_t i = 0; ok && i < files.count; i++) {
        if (!text_ends_with(files.names[i], JOURNAL_SUFFIX))
            continue;
        note_position(history, files.names[i]);
        char *path = text_format("%s/%s", dir, files.names[i]);
        json_t *records = journal_read(path, error);
        ok = records != NULL;
        for (size_t r = 0; r < json_array_size(records); r++)
            if (remarks_own_file(files.names[i]))
                remarks_apply(&history->remarks, files.names[i], json_array_get(records, r));
            else
                apply(history, json_array_get(records, r));
        json_decref(records);
        free(path);
    }
    listing_free(&files);
    if (!ok)
        error->status = DD_FAILED;
    return ok;
}

/* Applies a record, even if it cannot be written as a journal of its own. Takes over both. */
static JournalClaim add_journal(History *history, char *path, json_t *record, DdError *error)
{
    Journal journal;
    JournalClaim claim = journal_create(&journal, path, json_incref(record), error);
    journal_close(&journal);
    apply(history, record);
    json_decref(record);
    free(path);
    return claim;
}

/* Such names sort after the attempt's own journal, and before the next attempt's. */
void history_end_as_lost(const char *dir, History *history, const char *reason)
{
    DdError ignored;
    add_journal(history,
                text_format("%s/%s%06d.lost%s", dir, ATTEMPT_PREFIX, history->latest_attempt,
                            JOURNAL_SUFFIX),
                json_pack("{s:s, s:s, s:o}", "type", "end", "status", "lost", "reason",
                          value_of_text(reason)),
                &ignored);
}

static char *next_queue_path(const char *dir, History *history)
{
    return text_format("%s/%s%06d%s%06d%s", dir, ATTEMPT_PREFIX, history->latest_attempt,
                       QUEUE_INFIX, ++history->queue_records, JOURNAL_SUFFIX);
}

JournalClaim history_queue(const char *dir, History *history, json_t *record, DdError *error)
{
    json_object_set_new(record, "type", json_string("queued"));
    return add_journal(history, next_queue_path(dir, history), record, error);
}

void history_dequeue(const char *dir, History *history, const char *status, const char *reason)
{
    DdError ignored;
    add_journal(history, next_queue_path(dir, history),
                json_pack("{s:s, s:O, s:s*, s:o*}", "type", "dequeued", "slurm",
                          json_object_get(history->submission, "slurm"), "status", status, "reason",
                          status ? value_of_text(reason) : NULL),
                &ignored);
}

bool history_fail_unstarted(const char *dir, History *history, json_t *record, const char *reason,
                            DdError *error)
{
    json_object_update_new(record, json_pack("{s:s, s:s, s:o}", "type", "unstarted", "status",
                                             "failed", "reason", value_of_text(reason)));
    return add_journal(history, next_queue_path(dir, history), record, error) != JOURNAL_FAILED;
}

json_t *history_names(const History *history)
{
    json_t *own = json_object_get(json_object_get(history->start, "settings"), "name");
    json_t *rows = json_pack("[{s:O?}]", "name", own);
    json_array_extend(rows, history->remarks.names);
    return rows;
}

void history_free(History *history)
{
    json_decref(history->attempts);
    json_decref(history->start);
    json_decref(history->epochs);
    json_decref(history->pruned);
    json_decref(history->layers);
    json_decref(history->end);
    json_decref(history->result);
    json_decref(history->timings);
    json_decref(history->submission);
    remarks_free(&history->remarks);
    *history = (History){0};
}

const char *history_status(const History *history)
{
    /* A finished run stays finished if a later attempt, made to replace a damaged checkpoint, ended
     * before it trained anything. */
    bool untouched = history->end && history->result && !history->retrained;
    return untouched ? "finished" : field_text(latest_row(history), "status");
}

bool history_is(const History *history, const char *status)
{
    return strcmp(history_status(history), status) == 0;
}

bool history_is_final(const History *history)
{
    return history_is(history, "finished") || history_is(history, "diverged");
}

bool history_is_live(const History *history)
{
    return history_is(history, "running") ||
           (history_is(history, "queued") &&
            !slurm_job_is_self(json_object_get(history->submission, "slurm")));
}

/* Journals only grow, so their sizes tell; the time covers a run that was removed and made anew. */
void history_signature(const char *dir, char signature[DD_FINGERPRINT_SIZE])
{
    Listing files;
    DdError ignored;
    folder_list(dir, &files, &ignored);
    uint64_t hash = XXH3_64bits(dir, strlen(dir));
    for (size_t i = 0; i < files.count; i++) {
        char *path = text_format("%s/%s", dir, files.names[i]);
        struct stat status;
        if (text_ends_with(files.names[i], JOURNAL_SUFFIX) && stat(path, &status) == 0) {
            int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
            hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
        }
        free(path);
    }
    listing_free(&files);
    fingerprint_of(&hash, sizeof hash, signature);
}
