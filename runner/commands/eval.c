#include <string.h>

#include "engine/data/dataset.h"
#include "engine/support/file.h"
#include "kernels/machine.h"
#include "runner/commands/remarking.h"
#include "runner/commands/summary.h"
#include "runner/launch/job.h"
#include "runner/launch/signals.h"
#include "runner/present/message.h"
#include "runner/scoring/rescore.h"
#include "runner/store/database.h"

static const char *const CHANGEABLE[] = {
    "data.dir", "data.phantoms", "data.size", "data.seed", "data.limit", "eval_stats",
    "mp",       "device",        "threads",   NULL};

static bool restore_spec(const RemarkedRun *run, const History *history, const Arguments *arguments,
                         Spec *spec, DdError *error)
{
    if (!history_is(history, "finished"))
        return error_set(error, DD_FAILED, "run %s is %s; only a finished run can be scored again",
                         run->id,
                         *history_status(history) ? history_status(history) : "not started");
    if (!spec_from_stored(spec, json_object_get(history->start, "settings"), arguments->words + 1,
                          arguments->count - 1, error))
        return false;
    for (const Setting *setting = SETTINGS; setting->key; setting++)
        if (spec_origin(spec, setting->key) && words_find(CHANGEABLE, setting->key) < 0)
            return error_set(error, DD_BAD_INPUT,
                             "eval cannot change %s; 'ddrun help eval' lists what it can",
                             setting->key);
    spec_note_idle(spec);
    return true;
}

/* As "key=value" words, or null. */
static json_t *describe_changes(const Spec *spec)
{
    sqlite3_str *words = sqlite3_str_new(NULL);
    for (const char *const *key = CHANGEABLE; *key; key++) {
        char *value = value_to_text(json_object_get(spec->values, *key));
        if (spec_origin(spec, *key))
            sqlite3_str_appendf(words, "%s%s=%s", sqlite3_str_length(words) ? " " : "", *key,
                                value);
        free(value);
    }
    char *text = sql_finish_text(words);
    json_t *changes = *text ? value_of_text(text) : json_null();
    free(text);
    return changes;
}

/* Its own data keeps its split and its limit wherever it now is, or training slices would be
 * scored. */
static bool holds_own_data(const char *folder, const History *history)
{
    Spec trained;
    DdError ignored; /* scoring reports what is wrong with the folder */
    bool same = spec_from_stored(&trained, json_object_get(history->start, "settings"), NULL, 0,
                                 &ignored) &&
                spec_text(&trained, "data.dir");
    if (same && strcmp(folder, spec_text(&trained, "data.dir")) != 0) {
        DdDataConfig config = spec_config(&trained).data;
        config.dir = folder;
        Dataset data;
        same = dataset_open(&data, &config, machine_usable_cores(), &(DdObserver){0}, &ignored) &&
               value_is_word(
                   json_object_get(json_object_get(history->start, "run"), "data_fingerprint"),
                   data.fingerprint);
        dataset_close(&data);
    }
    spec_free(&trained);
    return same;
}

static bool score(const RemarkedRun *run, const History *history, Spec *spec, DdWeights which,
                  DdError *error)
{
    const char *data_dir = spec_text(spec, "data.dir");
    bool other_data = data_dir && !holds_own_data(data_dir, history);
    if (data_dir && !folder_exists(data_dir))
        return error_set(error, DD_BAD_INPUT, "data.dir: %s: no such folder%s", data_dir,
                         other_data ? "" : "; if it has moved, give data.dir=FOLDER");
    /* A limit that kept the training short says nothing about other data. */
    if (other_data && !spec_origin(spec, "data.limit"))
        json_object_set(spec->values, "data.limit", json_null());
    json_t *record = rescore(run->dir, which, spec, other_data, error);
    if (!record)
        return false;
    json_t *values = json_object_get(record, "values"), *changes = describe_changes(spec);
    if (!strstr(json_is_string(changes) ? json_string_value(changes) : "", "data.") &&
        !json_equal(json_object_get(values, "data_fingerprint"),
                    json_object_get(json_object_get(history->start, "run"), "data_fingerprint")))
        message_warning("the data has changed since run %s was trained", run->id);
    json_object_set_new(values, "overrides", changes);
    return remarked_run_add(run, record, error);
}

static bool print_latest(const RemarkedRun *run, Format format, DdError *error)
{
    static const char LATEST[] = "SELECT * FROM evals WHERE run_id = ? ORDER BY eval DESC LIMIT 1";
    if (format != FORMAT_TABLE)
        return remarked_run_print(run, LATEST, format, error);
    sqlite3 *db = database_of_run(run->results, run->id, error);
    Table row = {0};
    bool ok = db &&
              summary_print_query(db,
                                  "SELECT run_id, eval, weights, images, data_dir FROM evals WHERE "
                                  "run_id = ? ORDER BY eval DESC LIMIT 1",
                                  run->id, format, error) &&
              sql_query(db, LATEST, json_pack("[s]", run->id), &row, error);
    if (ok)
        summary_print_scores(&row);
    table_free(&row);
    sqlite3_close(db);
    return ok;
}

static int eval(const Arguments *arguments, DdError *error)
{
    RemarkedRun run;
    History history = {0};
    Spec spec = {0};
    DdWeights which = option_given(arguments, "--best") ? DD_WEIGHTS_BEST : DD_WEIGHTS_LAST;
    bool ok = remarked_run_open(&run, arguments, error) && history_read(run.dir, &history, error) &&
              restore_spec(&run, &history, arguments, &spec, error) &&
              score(&run, &history, &spec, which, error) &&
              print_latest(&run, arguments->format, error);
    spec_free(&spec);
    history_free(&history);
    remarked_run_free(&run);
    if (ok || !signals_received())
        return exit_status(ok, error);
    error->status = DD_OK;
    message_line("stopped by %s; nothing was recorded", signals_received());
    return EXIT_STOPPED;
}

static const Option OPTIONS[] = {
    {"--best", 0, NULL, "the weights of the epoch with the lowest val_loss"},
    {0},
};

const Command eval_command = {
    .name = "eval",
    .usage = "RUN [key=value ...]",
    .summary = "Score a finished run again, on its own data or other data",
    .details = "These may be given: data.dir, data.phantoms, data.size, data.seed, data.limit,\n"
               "eval_stats, mp, device and threads. Other data needs only test/LQ and test/HQ, or\n"
               "just LQ and HQ. The scores go in the tables evals and eval_scores; the run's own\n"
               "do not change.\n",
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .options = OPTIONS,
    .prints_rows = true,
    .run = eval,
};
