#include "runner/store/history.h"

#include <string.h>
#include <sys/stat.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"
#include "engine/support/fingerprint.h"
#include "runner/spec/value.h"
#include "runner/store/journal.h"

static const char ATTEMPT_PREFIX[] = "attempt-", SUFFIX[] = ".journal";

char *history_journal_path(const char *dir, int attempt)
{
    return text_format("%s/%s%06d%s", dir, ATTEMPT_PREFIX, attempt, SUFFIX);
}

static bool is_journal(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, SUFFIX) == 0;
}

/* 0 unless the file is an attempt's own journal. */
static int attempt_number(const char *name)
{
    if (strncmp(name, ATTEMPT_PREFIX, strlen(ATTEMPT_PREFIX)) != 0)
        return 0;
    char *rest;
    long number = strtol(name + strlen(ATTEMPT_PREFIX), &rest, 10);
    return strcmp(rest, SUFFIX) == 0 && number > 0 && number < 1000000 ? (int)number : 0;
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

static void apply_start(History *history, json_t *record)
{
    json_t *previous = latest_row(history);
    if (previous && value_is_word(json_object_get(previous, "status"), "running"))
        json_object_update_new(previous, json_pack("{s:s, s:s}", "status", "lost", "reason",
                                                   "a later attempt took over"));
    json_t *row = json_pack("{s:i, s:O, s:s}", "attempt", history->latest_attempt, "started_at",
                            json_object_get(record, "time"), "status", "running");
    json_object_update(row, json_object_get(record, "run"));
    json_array_append_new(history->attempts, row);
    replace(&history->start, record);
    replace(&history->end, NULL);
}

/* A run that goes back to a dense checkpoint prunes again. */
static void drop_pruning_unless_past(History *history, const json_t *began)
{
    json_int_t dense_epochs =
        json_integer_value(json_object_get(json_object_get(history->start, "settings"), "epochs"));
    json_int_t epochs_begun = json_integer_value(json_object_get(began, "epochs_done")) +
                              (json_integer_value(json_object_get(began, "steps_done")) > 0);
    if (epochs_begun <= dense_epochs) {
        replace(&history->pruned, NULL);
        replace(&history->layers, NULL);
    }
}

/* Epochs past a checkpoint that a run went back to are trained, and recorded, again. */
static void drop_epochs_after(History *history, json_int_t epoch)
{
    for (size_t count = json_array_size(history->epochs); count > 0; count--)
        if (json_number_value(json_object_get(json_array_get(history->epochs, count - 1),
                                              "epoch")) > (double)epoch)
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

/* Records of a type that this release does not know are passed over. */
static void apply(History *history, json_t *record)
{
    const json_t *type = json_object_get(record, "type");
    if (value_is_word(type, "start")) {
        apply_start(history, record);
    } else if (value_is_word(type, "began")) {
        json_t *epochs_done = json_object_get(record, "epochs_done");
        drop_epochs_after(history, json_integer_value(epochs_done));
        drop_pruning_unless_past(history, record);
        history->retrained = true;
        json_object_set(latest_row(history), "from_epoch", epochs_done);
        json_object_set(latest_row(history), "from_step", json_object_get(record, "steps_done"));
    } else if (value_is_word(type, "epoch")) {
        json_t *values = json_object_get(record, "values");
        json_int_t epoch = (json_int_t)json_number_value(json_object_get(values, "epoch"));
        json_t *last = json_array_get(history->epochs, json_array_size(history->epochs) - 1);
        if (json_number_value(json_object_get(last, "epoch")) >= (double)epoch)
            drop_epochs_after(history, epoch - 1);
        json_array_append(history->epochs, values);
    } else if (value_is_word(type, "pruned")) {
        replace(&history->pruned, record);
        replace(&history->layers, json_object_get(record, "layers"));
    } else if (value_is_word(type, "end") && !history->end) {
        apply_end(history, record);
    }
}

static bool read_journals(const char *dir, History *history, DdError *error)
{
    *history = (History){.attempts = json_array(), .epochs = json_array()};
    Listing files = {0};
    bool ok = !file_exists(dir) || folder_list(dir, &files, error);
    for (size_t i = 0; ok && i < files.count; i++) {
        if (!is_journal(files.names[i]))
            continue;
        if (attempt_number(files.names[i]))
            history->latest_attempt = attempt_number(files.names[i]);
        char *path = text_format("%s/%s", dir, files.names[i]);
        json_t *records = journal_read(path, error);
        ok = records != NULL;
        for (size_t r = 0; r < json_array_size(records); r++)
            apply(history, json_array_get(records, r));
        json_decref(records);
        free(path);
    }
    listing_free(&files);
    if (!ok)
        error->status = DD_FAILED;
    return ok;
}

static OwnerState state_of_latest(const char *dir, const History *history)
{
    const json_t *owner = json_object_get(history->start, "owner");
    char *path = history_journal_path(dir, history->latest_attempt);
    OwnerState state =
        owner_state(owner, json_is_true(json_object_get(owner, "locked")) ? path : NULL);
    free(path);
    return state;
}

/* Also written down, if the folder allows, for the hosts that could not tell. */
static void end_as_lost(const char *dir, History *history)
{
    const json_t *owner = json_object_get(history->start, "owner");
    json_t *reason =
        json_sprintf("process %lld on %s ended without a final record: it was killed, "
                     "ran out of memory or disk, or the machine went down",
                     json_integer_value(json_object_get(owner, "pid")), field_text(owner, "host"));
    json_t *record =
        json_pack("{s:s, s:s, s:o}", "type", "end", "status", "lost", "reason", reason);
    apply_end(history, record);

    /* The name sorts after the attempt's own journal, and before the next attempt's. */
    char *path =
        text_format("%s/%s%06d.lost%s", dir, ATTEMPT_PREFIX, history->latest_attempt, SUFFIX);
    Journal journal;
    DdError ignored;
    journal_create(&journal, path, record, &ignored);
    journal_close(&journal);
    free(path);
}

bool history_read(const char *dir, History *history, DdError *error)
{
    for (int dead_attempt = 0;; dead_attempt = history->latest_attempt) {
        if (dead_attempt)
            history_free(history);
        if (!read_journals(dir, history, error))
            return false;
        if (!history_is(history, "running"))
            return true;
        /* The process may have finished since its journal was read, so read it once more. */
        if (history->latest_attempt == dead_attempt) {
            end_as_lost(dir, history);
            return true;
        }
        history->owner = state_of_latest(dir, history);
        if (history->owner != OWNER_GONE)
            return true;
    }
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
    *history = (History){0};
}

const char *history_status(const History *history)
{
    /* An attempt at mending that never got to train leaves the run as it was. */
    bool untouched = history->end && history->result && !history->retrained;
    return untouched ? "finished" : field_text(latest_row(history), "status");
}

bool history_is(const History *history, const char *status)
{
    return strcmp(history_status(history), status) == 0;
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
        if (is_journal(files.names[i]) && stat(path, &status) == 0) {
            int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
            hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
        }
        free(path);
    }
    listing_free(&files);
    fingerprint_of(&hash, sizeof hash, signature);
}
