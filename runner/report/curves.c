#include <math.h>

#include "engine/support/alloc.h"
#include "runner/report/charts.h"
#include "runner/report/plot.h"

/* Beyond this, more grey curves add only bytes. */
enum { MOST_MUTED_CURVES = 150 };

#define MOMENTS(column) \
    ", avg(" column ") AS " column ", avg(" column " * " column ") AS " column "_squared"

#define MEAN(column) ", avg(" column ") AS " column
#define OF_CURVES(MACRO) MACRO("val_psnr") MACRO("val_ssim") MACRO("train_loss") MACRO("val_loss")

// clang-format off
static const char EPOCHS[] =
    "WITH seeds AS (SELECT epoch, avg(train_seconds + val_seconds) AS seconds, "
    "max(phase = 'sparse') AS sparse" OF_CURVES(MEAN)
    " FROM " MEMBERS " JOIN epochs USING (run_id) GROUP BY seed_number, epoch) "
    "SELECT epoch, count(*) AS n, avg(seconds) AS seconds, max(sparse) AS sparse" OF_CURVES(MOMENTS)
    " FROM seeds GROUP BY epoch ORDER BY epoch";
// clang-format on

static const struct {
    const char *column, *name, *title, *y_title;
    bool is_loss;
} CURVES[] = {
    {"val_psnr", "val-psnr", "Validation PSNR", "PSNR (dB)", false},
    {"val_ssim", "val-ssim", "Validation SSIM", "SSIM", false},
    {"train_loss", "train-loss", "Training loss", "Loss", true},
    {"val_loss", "val-loss", "Validation loss", "Loss", true},
};

static PlotPoint point_at(const Table *epochs, size_t row, const char *column, double x)
{
    char squared[DD_NAME_SIZE];
    snprintf(squared, sizeof squared, "%s_squared", column);
    double mean = table_number(epochs, row, column), n = table_number(epochs, row, "n");
    double variance = fmax(0, table_number(epochs, row, squared) - mean * mean);
    return (PlotPoint){x, mean, 0, n > 1 ? sqrt(variance * n / (n - 1)) : 0};
}

/* Between the last dense epoch and the first sparse one, if all that prune agree on it. */
static Guide find_pruning(const Table *epochs, size_t count)
{
    Guide guide = {0};
    for (const Table *table = epochs; table < epochs + count; table++) {
        size_t row = 0;
        while (table_number(table, row, "sparse") == 0)
            row++;
        double place = table_number(table, row, "epoch") - 0.5;
        if (guide.label && !isnan(place) && place != guide.value)
            return (Guide){0};
        guide = isnan(place) ? guide : (Guide){place, "pruning"};
    }
    return guide;
}

static const char *explain_bands(const Groups *groups)
{
    for (const Group *group = groups->groups; group < groups->groups + groups->count; group++)
        if ((group->row->n ? group->row->n : group->row->seeds) > 1)
            return "Mean over seeds; the band is ± 1 sd";
    return "One seed for each curve";
}

static void chart_by_time(const Groups *groups, const Table *epochs, Figures *figures)
{
    double longest = 0;
    for (size_t i = 0; i < groups->count; i++) {
        double seconds = 0;
        for (size_t row = 0; row < json_array_size(epochs[i].rows); row++)
            seconds += table_number(&epochs[i], row, "seconds");
        longest = fmax(longest, seconds);
    }
    TimeUnit unit = time_unit_for(longest);
    char *x_title = groups_time_title(groups, "Training and validation time", unit.symbol);
    Plot plot = {"val-psnr-time", "Validation PSNR over time", explain_bands(groups),
                 x_title,         CURVES[0].y_title,           .joined = true};
    axis_include(&plot.x, 0);
    for (size_t i = 0; i < groups->count; i++) {
        double time = 0;
        for (size_t row = 0; row < json_array_size(epochs[i].rows); row++) {
            time += table_number(&epochs[i], row, "seconds") / unit.seconds;
            plot_add(&plot, &groups->groups[i], point_at(&epochs[i], row, "val_psnr", time));
        }
    }
    plot_finish(&plot, groups, figures);
    free(x_title);
}

bool chart_curves(sqlite3 *db, const Groups *groups, Figures *by_epoch, Figures *by_time,
                  DdError *error)
{
    Table *epochs = alloc_zeroed(groups->count, sizeof *epochs);
    size_t stride = (groups->muted + MOST_MUTED_CURVES - 1) / MOST_MUTED_CURVES, muted = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < groups->count; i++)
        if (!groups->groups[i].muted || muted++ % stride == 0)
            ok = group_query(db, &groups->groups[i], EPOCHS, &epochs[i], error);
    char *subtitle = stride > 1 ? text_format("%s. One in %zu of the grey rows is drawn",
                                              explain_bands(groups), stride)
                                : text_copy(explain_bands(groups));
    for (size_t c = 0; ok && c < COUNT_OF(CURVES); c++) {
        Plot plot = {CURVES[c].name,
                     CURVES[c].title,
                     subtitle,
                     "Epoch",
                     CURVES[c].y_title,
                     .joined = true,
                     .x.whole = true,
                     .y.may_log = CURVES[c].is_loss,
                     .upright = find_pruning(epochs, groups->count)};
        for (size_t i = 0; i < groups->count; i++)
            for (size_t row = 0; row < json_array_size(epochs[i].rows); row++)
                plot_add(&plot, &groups->groups[i],
                         point_at(&epochs[i], row, CURVES[c].column,
                                  table_number(&epochs[i], row, "epoch")));
        plot_finish(&plot, groups, by_epoch);
    }
    if (ok)
        chart_by_time(groups, epochs, by_time);
    for (size_t i = 0; i < groups->count; i++)
        table_free(&epochs[i]);
    free(epochs);
    free(subtitle);
    return ok;
}
