#include "runner/report/report.h"

#include <math.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "runner/present/message.h"
#include "runner/report/charts.h"
#include "runner/report/slices.h"
#include "runner/spec/value.h"

enum { MAX_PICTURE_BYTES = 32 << 20 };

static const char *run_text(const Table *runs, size_t row, const char *column)
{
    const char *text = json_string_value(table_get(runs, row, column));
    return text ? text : "";
}

/* The best of the tested runs, preferring those that still have weights; or -1. */
static long best_tested_run(const Table *runs)
{
    long best = -1;
    bool best_has_weights = false;
    for (size_t row = 0; row < json_array_size(runs->rows); row++) {
        double psnr = table_number(runs, row, "test_psnr");
        bool better = best < 0 || psnr > table_number(runs, (size_t)best, "test_psnr");
        if (isnan(psnr) || (best_has_weights && !better))
            continue;
        bool has_weights = dd_checkpoint_exists(run_text(runs, row, "dir"));
        if (has_weights || (better && !best_has_weights)) {
            best = (long)row;
            best_has_weights = has_weights;
        }
    }
    return best;
}

static char *describe_run(const Report *report, const Table *runs, size_t row, const char *why)
{
    const char *id = run_text(runs, row, "id"), *label = run_text(runs, row, "name");
    for (size_t i = 0; i < report->groups.count; i++)
        for (size_t r = 0; r < json_array_size(report->groups.groups[i].ids); r++)
            if (value_is_word(json_array_get(report->groups.groups[i].ids, r), id))
                label = report->groups.groups[i].label;
    char *short_label = text_shortened(label, 80);
    char *text = text_format("Final weights of run %s (%s, seed %.0f)%s", id, short_label,
                             table_number(runs, row, "seed"), why);
    free(short_label);
    return text;
}

static bool draw_slices_of(sqlite3 *db, Report *report, const Table *runs, size_t row,
                           const char *why, DdError *error)
{
    RankedSlices slices;
    const char *id = run_text(runs, row, "id");
    char *subtitle = describe_run(report, runs, row, why);
    bool ok = slices_load(db, id, run_text(runs, row, "dir"), report->request->moved_data, &slices,
                          error) &&
              slices_draw(&slices, subtitle, &report->slices, &report->layered_slices,
                          report->windows, error);
    free(subtitle);
    slices_free(&slices);
    return ok || error_prefix(error, "cannot show the slices of run %s", id);
}

static bool add_chosen_slices(sqlite3 *db, Report *report, DdError *error)
{
    Table run = {0};
    char *id = query_run_id(db, report->request->slices_run, error);
    bool ok = id &&
              sql_query(db, "SELECT * FROM runs WHERE id = ?", json_pack("[s]", id), &run, error) &&
              draw_slices_of(db, report, &run, 0, "", error);
    table_free(&run);
    free(id);
    return ok;
}

/* The rest of a report is worth having without them. The reason may name files, so the page gets
 * only its gist. */
static void fall_back_on_saved_picture(Report *report, size_t row, const DdError *reason)
{
    const char *dir = run_text(&report->runs.table, row, "dir");
    bool has_weights = dd_checkpoint_verify(dir, DD_WEIGHTS_LAST, &(DdError){0});
    message_warning("%s%s", reason->message,
                    has_weights ? "; if the data has moved, give --data FOLDER" : "");
    char *path = text_format("%s/%s", dir, DD_PICTURE_FILE);
    bool saved = file_read(path, MAX_PICTURE_BYTES, &report->saved_picture, &(DdError){0});
    report->slices_note = text_format(
        "The best, median and worst slices of run %s cannot be shown, as %s.%s",
        run_text(&report->runs.table, row, "id"),
        has_weights ? "its data has moved or changed" : "its weights are gone or damaged",
        saved ? " This is the middle test slice, which it saved when it finished." : "");
    if (!saved)
        report->saved_picture = (Bytes){0};
    free(path);
}

static bool add_slices(sqlite3 *db, Report *report, DdError *error)
{
    const ReportRequest *request = report->request;
    if (request->slices_run)
        return strcmp(request->slices_run, "none") == 0 || add_chosen_slices(db, report, error);
    long row = best_tested_run(&report->runs.table);
    if (row < 0) {
        report->slices_note = text_copy("No run has been scored on a test split.");
        return true;
    }
    DdError reason;
    const char *why = report->runs.count > 1 ? ", the best of the runs that have weights" : "";
    if (draw_slices_of(db, report, &report->runs.table, (size_t)row, why, &reason))
        return true;
    if (request->moved_data)
        *error = reason;
    else
        fall_back_on_saved_picture(report, (size_t)row, &reason);
    return !request->moved_data;
}

const json_t *report_shared(const Report *report, const char *column)
{
    const RunSet *runs = &report->runs;
    size_t position = run_set_column(runs, column);
    for (size_t run = 1; run < runs->count; run++)
        if (!json_equal(run_set_get(runs, 0, position), run_set_get(runs, run, position)))
            return NULL;
    return run_set_get(runs, 0, position);
}

/* A run that has yet to start has no value, which is not another one. */
static bool known_values_differ(const Report *report, const char *column)
{
    const RunSet *runs = &report->runs;
    size_t position = run_set_column(runs, column);
    const json_t *known = NULL;
    for (size_t run = 0; run < runs->count; run++) {
        const json_t *value = run_set_get(runs, run, position);
        if (json_is_null(value))
            continue;
        if (known && !json_equal(known, value))
            return true;
        known = value;
    }
    return false;
}

/* Those of the comparison, which may have taken in a baseline that the filters leave out. */
static bool load_runs(sqlite3 *db, Report *report, DdError *error)
{
    RunSet *runs = &report->runs;
    bool ok = run_set_open(runs, db, error);
    const char *name;
    json_t *type;
    size_t column;
    json_object_foreach (runs->declared, name, type)
        ok = ok && run_set_add_key(runs, name, &column, error);
    RunQuery query = {.ids = json_array(), .sort = json_pack("[s,s]", "started_at", "id")};
    for (size_t i = 0; i < report->comparison.count; i++)
        json_array_extend(query.ids, report->comparison.rows[i].run_ids);
    ok = ok && run_set_load(runs, db, &query, error);
    json_decref(query.ids);
    json_decref(query.sort);
    return ok;
}

bool report_build(sqlite3 *db, const ReportRequest *request, Report *report, DdError *error)
{
    *report = (Report){.request = request, .windows = json_array()};
    if (!comparison_build(db, &request->comparison, &report->comparison, error) ||
        !load_runs(db, report, error))
        return false;
    if (report->comparison.count == 0)
        return true;
    if (!groups_build(db, &report->comparison, &report->groups, error))
        return false;
    report->groups.devices_differ = known_values_differ(report, "device_name");
    report->groups.data_differs = known_values_differ(report, "data_fingerprint");
    for (size_t i = 0; i < report->comparison.count; i++) /* or the same, scaled differently */
        report->groups.data_differs |= report->comparison.rows[i].data_set > 0;
    chart_tradeoffs(&report->groups, &report->costs);
    return chart_curves(db, &report->groups, &report->curves, &report->costs, error) &&
           chart_breakdowns(db, &report->groups, &report->costs, error) &&
           add_slices(db, report, error);
}

void report_free(Report *report)
{
    run_set_free(&report->runs);
    groups_free(&report->groups);
    comparison_free(&report->comparison);
    figures_free(&report->curves);
    figures_free(&report->costs);
    figures_free(&report->slices);
    figures_free(&report->layered_slices);
    json_decref(report->windows);
    free(report->slices_note);
    free(report->saved_picture.data);
    *report = (Report){0};
}

bool report_save_figures(const Report *report, const char *folder, DdError *error)
{
    const Figures *sets[] = {&report->curves, &report->costs, &report->slices};
    bool ok = folder_create(folder, error);
    for (size_t set = 0; set < COUNT_OF(sets); set++)
        for (size_t i = 0; ok && i < sets[set]->count; i++)
            ok = figure_save(&sets[set]->figures[i], folder, error);
    return ok;
}
