/* The HTML page. It is complete without its script, which only sorts, highlights and zooms. */
#include <math.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "runner/report/axis.h"
#include "runner/report/page_tables.h"
#include "runner/spec/value.h"
#include "runner/support/embed.h"
#include "runner/version.h"

EMBED_TEXT(STYLE, "runner/report/page.css");
EMBED_TEXT(SCRIPT, "runner/report/page.js");

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<link rel='icon' href='data:,'>\n";

static const char *title_of(const Report *report)
{
    const char *name = json_string_value(report_shared(report, "name"));
    return report->request->title ? report->request->title : name ? name : "ddrun report";
}

static void write_header(FILE *out, const Report *report)
{
    markup_text(out, "<header><h1>", title_of(report), "</h1>\n<p>");
    const json_t *filters = report->request->comparison.runs.filters;
    fputs(json_array_size(filters) ? "Runs with" : "All runs", out);
    for (size_t i = 0; i < json_array_size(filters); i++)
        markup_text(out, " <code>", json_string_value(json_array_get(filters, i)), "</code>");
    /* The oldest run comes first. */
    const char *first = json_string_value(table_get(&report->runs.table, 0, "started_at"));
    const char *last =
        json_string_value(table_get(&report->runs.table, report->runs.count - 1, "started_at"));
    if (first && last) {
        char *days = strncmp(first, last, 10) == 0 ? text_format("on %.10s", first)
                                                   : text_format("%.10s to %.10s", first, last);
        markup_text(out, ", started ", days, "");
        free(days);
    }
    const char *device = json_string_value(report_shared(report, "device_name"));
    if (device)
        markup_text(out, " · ", device, "");
    fputs("</p></header>\n", out);
}

/* Takes over `figure`. */
static void write_card(FILE *out, const char *heading, char *figure, const char *detail)
{
    markup_text(out, "<div class='card'><h3>", heading, "</h3>");
    markup_text(out, "<strong>", figure, "</strong>");
    markup_text(out, "<p>", detail, "</p></div>\n");
    free(figure);
}

static void write_runs_card(FILE *out, const Table *runs)
{
    json_t *counts = json_object(), *count;
    for (size_t row = 0; row < json_array_size(runs->rows); row++) {
        const char *status = json_string_value(table_get(runs, row, "status"));
        json_object_set_new(counts, status,
                            json_integer(json_integer_value(json_object_get(counts, status)) + 1));
    }
    Bytes others;
    FILE *list = markup_open(&others);
    const char *status;
    json_object_foreach (counts, status, count)
        if (strcmp(status, "finished") != 0)
            fprintf(list, "%s%lld %s", ftell(list) ? ", " : "", json_integer_value(count), status);
    fclose(list);
    write_card(out, "Runs finished",
               text_format("%lld of %zu", json_integer_value(json_object_get(counts, "finished")),
                           json_array_size(runs->rows)),
               others.size ? others.data : "none failed");
    free(others.data);
    json_decref(counts);
}

static void write_time_card(FILE *out, const Table *runs)
{
    double seconds = 0, inherited = 0;
    for (size_t row = 0; row < json_array_size(runs->rows); row++) {
        seconds += fmax(table_number(runs, row, "seconds"), 0);
        inherited += fmax(table_number(runs, row, "inherited_seconds"), 0);
    }
    TimeUnit unit = time_unit_for(seconds);
    char *saved = text_format("of which %.1f %s inherited, not repeated", inherited / unit.seconds,
                              unit.symbol);
    write_card(out, "Time of all runs", text_format("%.1f %s", seconds / unit.seconds, unit.symbol),
               inherited > 0 ? saved : "training and validation");
    free(saved);
}

/* Scores on different images do not rank, so then there is no best. */
static void write_quality_cards(FILE *out, const Report *report)
{
    const Group *best = NULL;
    for (size_t i = 0; i < report->groups.count; i++)
        if (report->groups.groups[i].test_psnr > (best ? best->test_psnr : -INFINITY))
            best = &report->groups.groups[i];
    if (!best || report->groups.data_differs)
        return;
    write_card(out, report->groups.count > 1 ? "Best test PSNR" : "Test PSNR",
               text_format("%.2f dB", best->test_psnr), best->label);
    char *from = text_format("over the input's %.2f dB", best->input_psnr);
    if (!isnan(best->input_psnr))
        write_card(out, "Its gain", text_format("%+.2f dB", best->test_psnr - best->input_psnr),
                   from);
    free(from);
}

static void write_legend(FILE *out, const Groups *groups)
{
    fputs("<div id='legend'>", out);
    for (const Group *group = groups->groups; group < groups->groups + groups->count; group++)
        if (!group->muted) {
            fprintf(out, "<button data-group='%zu' aria-pressed='false'>", group->number);
            page_swatch(out, group);
            markup_text(out, "<span>", group->label, "</span></button>\n");
        }
    if (groups->muted)
        fprintf(out, "<p>" MUTED_LEGEND "</p>", groups->muted);
    fputs("</div>\n", out);
}

static void write_figures(FILE *out, const Figures *figures)
{
    for (size_t i = 0; i < figures->count; i++) {
        fputs("<figure>", out);
        figure_write(out, &figures->figures[i], false);
        fputs("<button class='save' title='Save this figure'>SVG</button></figure>\n", out);
    }
}

static void write_charts(FILE *out, const char *heading, const Figures *figures)
{
    if (figures->count == 0)
        return;
    fprintf(out, "<h2>%s</h2>\n<div class='charts'>\n", heading);
    write_figures(out, figures);
    fputs("</div>\n", out);
}

static void write_slices(FILE *out, const Report *report)
{
    if (!report->slices_note && !report->layered_slices.count)
        return;
    fputs("<section id='slices'><div class='bar'><h2>Slices</h2>", out);
    if (!report->slices_note) {
        fputs("<div class='controls'><span>Click an image to zoom</span>", out);
        for (size_t i = 0; i < json_array_size(report->windows); i++)
            fprintf(out, "<button data-show='%zu' aria-pressed='%s'>%s</button>", i,
                    i ? "false" : "true", json_string_value(json_array_get(report->windows, i)));
        fputs("</div>", out);
    }
    fputs("</div>\n", out);
    if (report->slices_note)
        markup_text(out, "<p class='aside'>", report->slices_note, "</p>\n");
    else
        write_figures(out, &report->layered_slices);
    if (report->saved_picture.size) {
        fputs("<figure><img alt='The input, the output, the target and the difference' src='", out);
        markup_png(out, &report->saved_picture);
        fputs("'></figure>\n", out);
    }
    fputs("</section>\n", out);
}

static void write_body(FILE *out, const Report *report)
{
    write_header(out, report);
    fputs("<div class='cards'>\n", out);
    write_quality_cards(out, report);
    write_runs_card(out, &report->runs.table);
    write_time_card(out, &report->runs.table);
    fputs("</div>\n<section><div class='bar'><h2>Results</h2><span>Mean ± sample sd over the seeds "
          "that finished; the best is in bold</span></div>\n",
          out);
    page_comparison(out, report);
    const json_t *notes = report->comparison.notes;
    for (size_t i = 0; i < json_array_size(notes); i++)
        markup_text(out, "<p class='note'>Note: ", json_string_value(json_array_get(notes, i)),
                    "</p>\n");
    fputs("</section>\n", out);
    if (report->curves.count + report->costs.count) {
        fputs("<section>\n", out);
        if (report->groups.count > 1)
            write_legend(out, &report->groups);
        write_charts(out, "Training", &report->curves);
        write_charts(out, "Quality and cost", &report->costs);
        fputs("</section>\n", out);
    }
    write_slices(out, report);
    fputs("<section><div class='bar'><h2>Runs</h2><input id='find' class='controls' type='search' "
          "placeholder='Find' aria-label='Find runs'></div>\n",
          out);
    page_runs(out, report);
    fputs(
        "</section>\n<section><div class='bar'><h2>In common</h2><span>Settings at their defaults "
        "are left out</span></div>\n",
        out);
    page_shared(out, report);
    fprintf(out, "</section>\n<footer>Made by ddrun %s. For research, not diagnosis.</footer>\n",
            ddrun_version);
}

bool report_save_page(const Report *report, const char *path, DdError *error)
{
    Bytes page;
    FILE *out = markup_open(&page);
    fputs(HEAD, out);
    markup_text(out, "<title>", title_of(report), "</title>\n");
    fprintf(out, "<style>\n%s</style>\n</head>\n<body>\n<main>\n", STYLE);
    write_body(out, report);
    fprintf(out, "</main>\n<script>\n%s</script>\n</body>\n</html>\n", SCRIPT);
    fclose(out);
    bool ok = file_replace(path, NULL, &page, error);
    free(page.data);
    return ok;
}
