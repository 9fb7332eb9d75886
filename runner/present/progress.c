#include "runner/present/progress.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "engine/support/clock.h"
#include "runner/present/message.h"
#include "runner/store/metrics.h"

static void format_duration(double seconds, char *text, size_t size)
{
    long whole = (long)(seconds + 0.5);
    if (whole >= 3600)
        snprintf(text, size, "%ldh%02ldm", whole / 3600, whole / 60 % 60);
    else if (whole >= 60)
        snprintf(text, size, "%ldm%02lds", whole / 60, whole % 60);
    else
        snprintf(text, size, "%lds", whole);
}

enum { BAR_WIDTH = 16 };

static void format_bar(const DdProgress *progress, char bar[BAR_WIDTH + 1])
{
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', (size_t)(BAR_WIDTH * progress->step / progress->steps));
    bar[BAR_WIDTH] = '\0';
}

void progress_show(const DdProgress *progress)
{
    char bar[BAR_WIDTH + 1], left[32], line[160];
    format_bar(progress, bar);
    format_duration(progress->seconds_left, left, sizeof left);
    snprintf(line, sizeof line, "epoch %ld/%ld [%s] loss %.3e  %.1f images/s  %s left",
             progress->epoch, progress->epochs, bar, progress->loss, progress->images_per_second,
             left);
    message_status(line);
}

void progress_show_slices(void *context, const DdProgress *progress)
{
    enum { LOG_SECONDS = 10 };
    static double logged_at;
    char bar[BAR_WIDTH + 1], left[32], line[160];
    format_bar(progress, bar);
    format_duration(progress->seconds_left, left, sizeof left);
    snprintf(line, sizeof line, "%ld/%ld %s [%s]  %.1f a second  %s left", progress->step,
             progress->steps, context ? (const char *)context : "slices", bar,
             progress->images_per_second, left);
    double now = clock_seconds();
    if (message_has_screen()) {
        message_status(line);
    } else if (logged_at == 0) {
        logged_at = now;
    } else if (now - logged_at >= LOG_SECONDS) {
        message_line("%s", line);
        logged_at = now;
    }
}

/* The validation loss, if there is one, and the first of the model's headline metrics that the
 * record has. A unit says which that is. */
static char *describe_scores(const DdRecord *record, ModelSet model)
{
    double loss = dd_record_get(record, "val_loss");
    char *text = isnan(loss) ? text_copy("") : text_format("  val %.3e", loss);
    for (const MetricKind *metric = METRIC_KINDS; metric->name; metric++) {
        char key[DD_NAME_SIZE];
        snprintf(key, sizeof key, "%s%s", isnan(loss) ? "train_" : "val_", metric->name);
        if (!(metric->headline & model) || isnan(dd_record_get(record, key)))
            continue;
        char *figure = metric_figure(metric, dd_record_get(record, key));
        char *longer = metric->unit ? text_format("%s  %s", text, figure)
                                    : text_format("%s  %s %s", text, metric->name, figure);
        free(figure);
        free(text);
        return longer;
    }
    return text;
}

void progress_log_epoch(const DdRecord *record, int64_t epochs, ModelSet model)
{
    char *scores = describe_scores(record, model);
    message_line(
        "epoch %*.0f/%ld  loss %.3e%s  %.1f images/s  %.1f s", snprintf(NULL, 0, "%ld", epochs),
        dd_record_get(record, "epoch"), epochs, dd_record_get(record, "train_loss"), scores,
        dd_record_get(record, "images_per_second"),
        dd_record_get(record, "train_seconds") + fmax(dd_record_get(record, "val_seconds"), 0));
    free(scores);
}

void progress_log_pruning(const DdRecord *record, const char *type, const DdPlan *plan,
                          ModelSet model)
{
    char *scores = describe_scores(record, model);
    message_line("pruned by %s: %.1f%% sparse, %.0f%% of the FLOPs%s", type,
                 100 * dd_record_get(record, "sparsity"),
                 100 * plan->sparse_flops_per_step / plan->flops_per_step, scores);
    free(scores);
}
