#include <math.h>
#include <string.h>

#include "engine/formats/helper.h"
#include "engine/slices/layout.h"
#include "engine/slices/sheet.h"
#include "engine/slices/survey.h"
#include "engine/support/alloc.h"
#include "engine/support/path.h"
#include "engine/volumes/volume_file.h"
#include "kernels/machine.h"
#include "runner/commands/arrays.h"
#include "runner/commands/command.h"
#include "runner/present/message.h"
#include "runner/spec/value.h"

static const DdObserver OBSERVER = {.message = message_observe};

typedef struct {
    int threads;
    Table table;
    size_t failures;
    /* The tiles point into these, which are kept until the sheet is drawn. */
    Catalog *catalogs;
    Dataset *datasets;
    Tile *tiles;
    size_t catalog_count, dataset_count, tile_count;
} Inspection;

static void report_failure(Inspection *inspection, const char *message)
{
    message_error("%s", message);
    inspection->failures++;
}

/* Adds a row that starts with `row`, and tiles for its share of the sheet. */
static void add_survey(Inspection *inspection, json_t *row, Survey *survey, size_t siblings)
{
    if (survey->failure) {
        report_failure(inspection, survey->failure);
        free(survey->failure);
        json_decref(row);
        return;
    }
    json_t *figures =
        json_pack("[IIIfff]", (json_int_t)survey->count, (json_int_t)survey->frames[0]->rows,
                  (json_int_t)survey->frames[0]->cols, survey->min, survey->max, survey->mean);
    json_array_extend(row, figures);
    json_decref(figures);
    json_array_append_new(inspection->table.rows, row);

    size_t share = siblings < SHEET_MAX_TILES ? SHEET_MAX_TILES / siblings : 1;
    share = share < survey->count ? share : survey->count;
    for (size_t i = 0; i < share; i++) {
        size_t slice = (2 * i + 1) * survey->count / (2 * share);
        *ARRAY_PUSH(inspection->tiles, inspection->tile_count) =
            (Tile){survey->frames[slice], json_array_size(inspection->table.rows),
                   survey->count > 1 ? slice + 1 : 0};
    }
}

static void add_rows(Inspection *inspection, json_t *rows)
{
    json_array_extend(inspection->table.rows, rows);
    json_decref(rows);
}

/* A folder of scans may hold HDF5 files of other kinds. */
static void add_volume(Inspection *inspection, const char *path, bool asked_for)
{
    DdError error;
    json_t *rows = arrays_survey_volume(path, &error);
    if (rows)
        add_rows(inspection, rows);
    else if (asked_for)
        report_failure(inspection, error.message);
    else
        message_warning("skipped %s", error.message);
}

/* Takes over the path. */
static void sort_file(Inspection *inspection, char *path, bool asked_for, Listing *scans)
{
    if (volume_file_is_hdf5(path)) {
        add_volume(inspection, path, asked_for);
        free(path);
    } else {
        *ARRAY_PUSH(scans->names, scans->count) = path;
    }
}

static void list_files(Inspection *inspection, const char *path, Listing *files)
{
    if (!folder_exists(path)) {
        sort_file(inspection, text_copy(path), true, files);
        return;
    }
    Listing below;
    DdError error;
    if (!folder_walk(path, &below, &error))
        report_failure(inspection, error.message);
    for (size_t i = 0; i < below.count; i++)
        sort_file(inspection, path_join(path, below.names[i]), false, files);
    listing_free(&below);
}

static void add_array(Inspection *inspection, const char *path)
{
    DdError error;
    json_t *rows = arrays_survey(path, &error);
    if (rows)
        add_rows(inspection, rows);
    else
        report_failure(inspection, error.message);
}

/* Unlike a search for scans, this keeps scouts, and goes on past a damaged file. Pictures and IDX
 * files are strays among scans, and get rows only where there are none. */
static const Catalog *open_files(Inspection *inspection, const Listing *paths)
{
    ImageFile **files = alloc_zeroed(paths->count, sizeof(ImageFile *));
    char **failures = alloc_zeroed(paths->count, sizeof *failures);
#pragma omp parallel for schedule(dynamic) num_threads(inspection->threads)
    for (size_t i = 0; i < paths->count; i++) {
        DdError error;
        if (!(files[i] = image_file_open(paths->names[i], &error)))
            failures[i] = text_copy(error.message);
    }
    Catalog *catalog = ARRAY_PUSH(inspection->catalogs, inspection->catalog_count);
    catalog->files = files;
    bool has_scans = false;
    for (size_t i = 0; i < paths->count; i++)
        has_scans |= files[i] && files[i]->count;
    for (size_t i = 0; i < paths->count; i++) {
        ImageFile *file = files[i];
        if (!file)
            report_failure(inspection, failures[i]);
        else if (!has_scans && arrays_is_named(file->path))
            add_array(inspection, file->path);
        else if (file->header.content != CONTENT_SLICES)
            message_note("%s: %s %s", file->path, file->count ? "is" : "skipped, as it is",
                         CONTENT_NAMES[file->header.content]);
        if (file && file->count)
            files[catalog->file_count++] = file;
        else
            image_file_close(file);
        free(failures[i]);
    }
    free(failures);
    return catalog;
}

static size_t count_patients(const Split *split)
{
    json_t *seen = json_object();
    for (size_t i = 0; i < split->count; i++) {
        char key[32];
        snprintf(key, sizeof key, "%lx", split->slices[i].series->patient);
        json_object_set_new(seen, key, json_null());
    }
    size_t count = json_object_size(seen);
    json_decref(seen);
    return count;
}

static void pass_warning(void *context, DdSeverity severity, const char *text)
{
    if (severity == DD_WARNING)
        message_observe(context, severity, text);
}

/* A folder with both doses in it also gets the checks that a run would make. */
static void check_if_data_set(const Inspection *inspection, const char *path)
{
    Layout layout = {0};
    Dataset dataset = {0};
    DdError error;
    if (folder_exists(path) && layout_read(&layout, path, &(DdObserver){0}, &error) &&
        layout_has(&layout, DOSE_LOW) && layout_has(&layout, DOSE_FULL)) {
        if (dataset_open(&dataset, &(DdDataConfig){.dir = path}, inspection->threads,
                         &(DdObserver){.message = pass_warning}, &error))
            message_note("%s: is a data set of %zu train, %zu val and %zu test pairs; --by split "
                         "says more",
                         path, dataset.splits[SPLIT_TRAIN].count, dataset.splits[SPLIT_VAL].count,
                         dataset.splits[SPLIT_TEST].count);
        else
            message_warning("a run would refuse it as data.dir: %s", error.message);
    }
    dataset_close(&dataset);
    layout_free(&layout);
}

static void inspect_files(Inspection *inspection, char **paths, int count)
{
    Listing names = {0};
    for (int i = 0; i < count; i++)
        list_files(inspection, paths[i], &names);
    const Catalog *catalog = open_files(inspection, &names);
    listing_free(&names);

    Survey *surveys = alloc_zeroed(catalog->file_count, sizeof *surveys);
    for (size_t i = 0; i < catalog->file_count; i++) {
        const ImageFile *file = catalog->files[i];
        surveys[i].frames = alloc_zeroed(file->count, sizeof(const Frame *));
        for (; surveys[i].count < file->count; surveys[i].count++)
            surveys[i].frames[surveys[i].count] = &file->frames[surveys[i].count];
    }
    survey_all(surveys, catalog->file_count, inspection->threads);
    for (size_t i = 0; i < catalog->file_count; i++) {
        add_survey(inspection, json_pack("[o]", value_of_text(catalog->files[i]->path)),
                   &surveys[i], catalog->file_count);
        free(surveys[i].frames);
    }
    free(surveys);
    for (int i = 0; i < count && !inspection->failures && catalog->file_count; i++)
        check_if_data_set(inspection, paths[i]);
}

/* Headers hold decimals, which a float would show as 0.699999988. */
static json_t *length_cell(double millimetres)
{
    return millimetres > 0 ? value_of_number(round(1e4 * millimetres) / 1e4) : json_null();
}

/* The mean distance between slices, or 0. */
static double slice_step_mm(const Series *series)
{
    const Frame *first = series->frames[0], *last = series->frames[series->count - 1];
    double span = 0;
    for (int i = 0; i < 3; i++)
        span += ((double)last->position_mm[i] - first->position_mm[i]) * first->normal[i];
    return series->count > 1 ? fabs(span) / (double)(series->count - 1) : 0;
}

/* Patients are numbered as they come, so nothing of a header is shown. */
static json_int_t patient_number(uint64_t **known, size_t *count, uint64_t patient)
{
    size_t i = 0;
    while (i < *count && (*known)[i] != patient)
        i++;
    if (i == *count)
        *ARRAY_PUSH(*known, *count) = patient;
    return (json_int_t)i + 1;
}

static void inspect_series(Inspection *inspection, char **paths, int count)
{
    uint64_t *patients = NULL;
    size_t patient_count = 0;
    for (char **path = paths; path < paths + count; path++) {
        Catalog *catalog = ARRAY_PUSH(inspection->catalogs, inspection->catalog_count);
        DdError error;
        if (!catalog_find(catalog, *path, inspection->threads, &OBSERVER, &error))
            report_failure(inspection, error.message);
        Survey *surveys = alloc_zeroed(catalog->count, sizeof *surveys);
        for (size_t i = 0; i < catalog->count; i++)
            surveys[i] =
                (Survey){.frames = catalog->series[i].frames, .count = catalog->series[i].count};
        survey_all(surveys, catalog->count, inspection->threads);
        for (size_t i = 0; i < catalog->count; i++) {
            const Series *series = &catalog->series[i];
            json_t *row = json_pack("[osIoo]", value_of_text(series->frames[0]->file->path),
                                    IMAGE_FORMAT_NAMES[series->format],
                                    patient_number(&patients, &patient_count, series->patient),
                                    length_cell(series->frames[0]->spacing_mm[1]),
                                    length_cell(slice_step_mm(series)));
            add_survey(inspection, row, &surveys[i], catalog->count * (size_t)count);
        }
        free(surveys);
    }
    free(patients);
}

static void add_split(Inspection *inspection, const char *path, SplitId id, const Split *split)
{
    double means[DOSE_COUNT] = {0}, roughness[DOSE_COUNT] = {0};
    for (size_t i = 0; i < split->count; i++)
        for (Dose dose = DOSE_LOW; dose < DOSE_COUNT; dose++) {
            const Scan *scan = &split->slices[i].scans[dose];
            means[dose] += scan->mean / (double)split->count;
            roughness[dose] += scan->roughness / (double)split->count;
            *ARRAY_PUSH(inspection->tiles, inspection->tile_count) =
                (Tile){scan->frame, json_array_size(inspection->table.rows) + 1, i + 1};
        }
    json_array_append_new(inspection->table.rows,
                          json_pack("[osIIffff]", value_of_text(path), SPLIT_NAMES[id],
                                    (json_int_t)count_patients(split), (json_int_t)split->count,
                                    means[DOSE_LOW], means[DOSE_FULL], roughness[DOSE_LOW],
                                    roughness[DOSE_FULL]));
}

static void inspect_splits(Inspection *inspection, char **paths, int count)
{
    for (char **path = paths; path < paths + count; path++) {
        Dataset *dataset = ARRAY_PUSH(inspection->datasets, inspection->dataset_count);
        DdError error;
        bool ok = dataset_open(dataset, &(DdDataConfig){.dir = *path}, inspection->threads,
                               &OBSERVER, &error);
        if (!ok)
            report_failure(inspection, error.message);
        for (SplitId split = SPLIT_TRAIN; ok && split < SPLIT_COUNT; split++)
            if (dataset->splits[split].count)
                add_split(inspection, *path, split, &dataset->splits[split]);
    }
}

#define SURVEY_COLUMNS "slices", "rows", "cols", "min", "max", "mean"

typedef struct {
    const char *name;
    void (*inspect)(Inspection *inspection, char **paths, int count);
    size_t tiles_together;
    const char *columns[12];
} View;

static const View VIEWS[] = {
    {"file", inspect_files, 1, {"file", SURVEY_COLUMNS}},
    {"series",
     inspect_series,
     1,
     {"first_file", "format", "patient", "pixel_mm", "step_mm", SURVEY_COLUMNS}},
    {"split",
     inspect_splits,
     DOSE_COUNT,
     {"dir", "split", "patients", "pairs", "lq_mean", "hq_mean", "lq_roughness", "hq_roughness"}},
};

static const View *choose_view(const char *name, DdError *error)
{
    for (size_t i = 0; i < COUNT_OF(VIEWS); i++)
        if (!name || strcmp(name, VIEWS[i].name) == 0)
            return &VIEWS[i];
    error_format(error, DD_BAD_INPUT, "--by is file, series or split, not '%s'", name);
    return NULL;
}

static bool may_replace(const char *sheet, DdError *error)
{
    DdError ignored;
    ImageFile *file = file_exists(sheet) ? image_file_open(sheet, &ignored) : NULL;
    bool is_picture = file && file->format == IMAGE_PNG && !file->count;
    image_file_close(file);
    return is_picture || !file_exists(sheet) ||
           error_set(error, DD_BAD_INPUT,
                     "%s: exists and is no picture, so --sheet leaves it alone", sheet);
}

static void inspection_free(Inspection *inspection)
{
    for (size_t i = 0; i < inspection->catalog_count; i++)
        catalog_free(&inspection->catalogs[i]);
    for (size_t i = 0; i < inspection->dataset_count; i++)
        dataset_close(&inspection->datasets[i]);
    helper_release();
    free(inspection->catalogs);
    free(inspection->datasets);
    free(inspection->tiles);
    table_free(&inspection->table);
}

static int inspect(const Arguments *arguments, DdError *error)
{
    const char *sheet = option_value(arguments, "--sheet");
    const View *view = choose_view(option_value(arguments, "--by"), error);
    if (!view || (sheet && !may_replace(sheet, error)))
        return DD_BAD_INPUT;
    Inspection inspection = {.threads = machine_usable_cores(),
                             .table = table_create(view->columns)};
    view->inspect(&inspection, arguments->words, arguments->count);

    bool ok = true;
    if (json_array_size(inspection.table.rows))
        table_print(&inspection.table, arguments->format);
    else if (!inspection.failures)
        ok =
            error_set(error, DD_BAD_INPUT, "%s: has no image in TIFF, PNG, DICOM or NIfTI%s",
                      arguments->words[0], view == VIEWS ? ", nor any JPEG, IDX or HDF5 file" : "");
    if (sheet && inspection.tile_count)
        ok =
            sheet_save(inspection.tiles, inspection.tile_count, view->tiles_together, sheet, error);
    else if (sheet && ok && !inspection.failures)
        message_note("--sheet has no effect, as it draws only scans");
    int status = ok && inspection.failures ? DD_BAD_INPUT : exit_status(ok, error);
    inspection_free(&inspection);
    return status;
}

static const Option OPTIONS[] = {
    {"--by", 0, "WHAT", "a row for each file (the default), series, or split of a data set"},
    {"--sheet", 0, "FILE.png", "also draw a contact sheet, numbered by row and slice"},
    {0},
};

const Command inspect_command = {
    .name = "data inspect",
    .usage = "PATH ...",
    .summary = "Show the size and HU of scans, and check a data set",
    .details =
        "A path is a TIFF, PNG, DICOM or NIfTI file, or a folder. Values are in HU, before\n"
        "padding is raised to -1024. Each damaged file is named, and makes the status 2.\n"
        "An HDF5 volume gets a row for each channel, with its values as stored. Where the paths\n"
        "hold no scans, each picture and IDX file gets one too.\n",
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .options = OPTIONS,
    .prints_rows = true,
    .run = inspect,
};
