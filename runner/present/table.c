#include "runner/present/table.h"

#include <stdio.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "runner/present/message.h"
#include "runner/spec/value.h"

const char *const FORMAT_NAMES[] = {"table", "csv", "json", "markdown", "latex", NULL};

Table table_create(const char *const columns[])
{
    Table table = {json_array(), json_array()};
    for (; *columns; columns++)
        json_array_append_new(table.columns, value_of_text(*columns));
    return table;
}

void table_free(Table *table)
{
    json_decref(table->columns);
    json_decref(table->rows);
    *table = (Table){0};
}

Table table_of_object(json_t *object)
{
    Table table = {json_array(), json_pack("[[]]")};
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        json_array_append_new(table.columns, json_string(key));
        json_array_append(json_array_get(table.rows, 0), value);
    }
    return table;
}

int table_column(const Table *table, const char *column)
{
    for (size_t i = 0; i < json_array_size(table->columns); i++)
        if (value_is_word(json_array_get(table->columns, i), column))
            return (int)i;
    return -1;
}

json_t *table_get(const Table *table, size_t row, const char *column)
{
    int position = table_column(table, column);
    return position < 0 ? NULL : json_array_get(json_array_get(table->rows, row), (size_t)position);
}

/* Line 0 is the header. */
static size_t line_count(const Table *table)
{
    return 1 + json_array_size(table->rows);
}

static json_t *cell_at(const Table *table, size_t line, size_t column)
{
    return json_array_get(line ? json_array_get(table->rows, line - 1) : table->columns, column);
}

static bool is_numeric(const Table *table, size_t column)
{
    bool any = false;
    for (size_t line = 1; line < line_count(table); line++) {
        const json_t *cell = cell_at(table, line, column);
        if (!json_is_number(cell) && !json_is_null(cell))
            return false;
        any |= json_is_number(cell);
    }
    return any;
}

/* For people: rounded, and on one line. */
static char *cell_for_reading(const json_t *cell)
{
    if (json_is_null(cell))
        return text_copy("");
    if (json_is_real(cell))
        return text_format("%.5g", json_real_value(cell));
    char *exact = value_to_text(cell), *printable = text_printable(exact);
    free(exact);
    return printable;
}

static int character_count(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xC0) != 0x80;
    return count;
}

static void print_aligned(const Table *table)
{
    size_t columns = json_array_size(table->columns);
    struct {
        int width;
        bool numeric;
    } *layout = alloc_zeroed(columns, sizeof *layout);
    for (size_t column = 0; column < columns; column++) {
        layout[column].numeric = is_numeric(table, column);
        for (size_t line = 0; line < line_count(table); line++) {
            char *text = cell_for_reading(cell_at(table, line, column));
            if (character_count(text) > layout[column].width)
                layout[column].width = character_count(text);
            free(text);
        }
    }
    for (size_t line = 0; line < line_count(table); line++) {
        int owed = 0; /* spaces wait for text to follow them, so no line ends in any */
        for (size_t column = 0; column < columns; column++) {
            char *text = cell_for_reading(cell_at(table, line, column));
            int spare = layout[column].width - character_count(text);
            owed += layout[column].numeric ? spare : 0;
            if (*text) {
                printf("%*s%s", owed, "", text);
                owed = 0;
            }
            owed += 2 + (layout[column].numeric ? 0 : spare);
            free(text);
        }
        putchar('\n');
    }
    free(layout);
}

static void print_csv_cell(const json_t *cell)
{
    char *text = json_is_null(cell) ? text_copy("") : value_to_text(cell);
    /* A spreadsheet would run such text as a formula, unless an apostrophe comes first. */
    bool formula = json_is_string(cell) && *text && strchr("=+-@\t\r", *text);
    bool quoted = strpbrk(text, "\",\r\n") != NULL;
    printf("%s%s", quoted ? "\"" : "", formula ? "'" : "");
    for (const char *c = text; *c; c++) {
        if (*c == '"')
            putchar('"');
        putchar(*c);
    }
    fputs(quoted ? "\"" : "", stdout);
    free(text);
}

static void print_markdown_cell(const json_t *cell)
{
    char *text = cell_for_reading(cell);
    for (const char *c = text; *c; c++) {
        /* An underscore between letters is safe, and every column name has one. */
        bool inner =
            *c == '_' && c > text && strchr(" _", c[-1]) == NULL && strchr(" _", c[1]) == NULL;
        if (strchr("\\`*_[]<>|&~$", *c) && !inner)
            putchar('\\');
        putchar(*c);
    }
    free(text);
}

static void print_latex_cell(const json_t *cell)
{
    static const char *const SPELLED[128] = {
        ['\\'] = "\\textbackslash{}",
        ['~'] = "\\textasciitilde{}",
        ['^'] = "\\textasciicircum{}",
        ['<'] = "\\textless{}",
        ['>'] = "\\textgreater{}",
        ['|'] = "\\textbar{}",
        ['['] = "{[}",
        ['*'] = "{*}", /* either could continue the \\ above it */
    };
    char *text = cell_for_reading(cell);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < COUNT_OF(SPELLED) && SPELLED[*c])
            fputs(SPELLED[*c], stdout);
        else
            printf("%s%c%s", strchr("#$%&_{}", *c) ? "\\" : "", *c,
                   *c == '-' && c[1] == '-' ? "{}" : "");
    free(text);
}

typedef struct {
    const char *before, *between, *after;
    void (*print_cell)(const json_t *cell);
} LineStyle;

static void print_lines(const Table *table, size_t first, size_t end, LineStyle style)
{
    for (size_t line = first; line < end; line++) {
        for (size_t column = 0; column < json_array_size(table->columns); column++) {
            fputs(column ? style.between : style.before, stdout);
            style.print_cell(cell_at(table, line, column));
        }
        puts(style.after);
    }
}

static void print_alignments(const Table *table, const char *left, const char *right)
{
    for (size_t column = 0; column < json_array_size(table->columns); column++)
        fputs(is_numeric(table, column) ? right : left, stdout);
}

static void print_markdown(const Table *table)
{
    LineStyle style = {"| ", " | ", " |", print_markdown_cell};
    print_lines(table, 0, 1, style);
    print_alignments(table, "|---", "|--:");
    puts("|");
    print_lines(table, 1, line_count(table), style);
}

static void print_latex(const Table *table)
{
    LineStyle style = {"", " & ", " \\\\", print_latex_cell};
    fputs("\\begin{tabular}{", stdout);
    print_alignments(table, "l", "r");
    puts("}\n\\toprule");
    print_lines(table, 0, 1, style);
    puts("\\midrule");
    print_lines(table, 1, line_count(table), style);
    puts("\\bottomrule\n\\end{tabular}");
}

static void print_json_cell(const json_t *cell)
{
    char *text = json_is_real(cell) ? value_to_text(cell) : json_dumps(cell, JSON_ENCODE_ANY);
    fputs(text, stdout);
    free(text);
}

static void print_json(const Table *table)
{
    putchar('[');
    for (size_t line = 1; line < line_count(table); line++) {
        fputs(line > 1 ? ",\n  {" : "\n  {", stdout);
        for (size_t column = 0; column < json_array_size(table->columns); column++) {
            fputs(column ? ", " : "", stdout);
            print_json_cell(cell_at(table, 0, column));
            fputs(": ", stdout);
            print_json_cell(cell_at(table, line, column));
        }
        putchar('}');
    }
    puts(line_count(table) > 1 ? "\n]" : "]");
}

void table_print(const Table *table, Format format)
{
    switch (format) {
    case FORMAT_TABLE:
        print_aligned(table);
        break;
    case FORMAT_CSV:
        print_lines(table, 0, line_count(table), (LineStyle){"", ",", "", print_csv_cell});
        break;
    case FORMAT_JSON:
        print_json(table);
        break;
    case FORMAT_MARKDOWN:
        print_markdown(table);
        break;
    case FORMAT_LATEX:
        print_latex(table);
        break;
    }
}
