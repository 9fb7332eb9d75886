/* Curves over epochs, drawn on standard output in braille dots, one above another. */
#ifndef RUNNER_PRESENT_CHART_H
#define RUNNER_PRESENT_CHART_H

#include <stdbool.h>
#include <stddef.h>

/* There must be at least two values; NaN leaves a gap. The scale is logarithmic only if that is
 * allowed and they span a decade. */
void chart_print_curve(const char *title, const double values[], size_t count, bool logarithmic);

typedef struct {
    size_t epochs;
    size_t inherited; /* the first so many */
    size_t sparse;    /* the last so many */
} ChartAxis;

void chart_print_axis(const ChartAxis *axis);

#endif
