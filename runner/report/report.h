/* Tables, charts and slices of some runs, as one HTML file that needs nothing beside it. */
#ifndef RUNNER_REPORT_REPORT_H
#define RUNNER_REPORT_REPORT_H

#include "runner/report/figure.h"
#include "runner/tables/run_set.h"

typedef struct {
    ComparisonRequest comparison;
    const char *title;      /* or NULL */
    const char *slices_run; /* a RUN; "none"; or NULL for the one with the best test PSNR */
    const char *moved_data; /* where that run's data is now, or NULL */
} ReportRequest;

typedef struct {
    const ReportRequest *request;
    RunSet runs; /* with every column */
    RunComparison comparison;
    Groups groups;
    Figures curves, costs;
    Figures slices, layered_slices; /* see slices_draw */
    json_t *windows;
    /* If slices were wanted and there are none: why, and any picture that the run saved. */
    char *slices_note;
    Bytes saved_picture;
} Report;

/* The report must stay in place, and be freed even on failure. */
bool report_build(sqlite3 *db, const ReportRequest *request, Report *report, DdError *error);
void report_free(Report *report);

/* The value that all the runs have in this column, or NULL. */
const json_t *report_shared(const Report *report, const char *column);

bool report_save_page(const Report *report, const char *path, DdError *error);
bool report_save_figures(const Report *report, const char *folder, DdError *error);

#endif
