/* The tables of the page. */
#ifndef RUNNER_REPORT_PAGE_TABLES_H
#define RUNNER_REPORT_PAGE_TABLES_H

#include "runner/report/report.h"

/* The group's line and marker, as a small picture. */
void page_swatch(FILE *out, const Group *group);

void page_comparison(FILE *out, const Report *report);
void page_runs(FILE *out, const Report *report);

/* The settings and the environment that all the runs have in common. */
void page_shared(FILE *out, const Report *report, const ModelFamily *family);

#endif
