/* Lists in CSV, as RFC 4180 has it, with or without a byte-order mark and with any line ending. */
#ifndef ENGINE_FORMATS_CSV_H
#define ENGINE_FORMATS_CSV_H

#include "engine/support/file.h"

enum { CSV_MAX_COLUMNS = 4 };

typedef struct {
    int64_t line;                        /* where it begins, from 1 */
    const char *fields[CSV_MAX_COLUMNS]; /* without their quotes, or the spaces around them */
} CsvRow;

typedef struct {
    CsvRow *rows;
    size_t count;
    char *text;
} CsvTable;

/* Keeps the columns that the first row calls `names`, in that order, and passes over blank lines.
 * NULL ends the names. The table must be freed even on failure. */
bool csv_read(const char *path, const char *const names[], CsvTable *table, DdError *error);
void csv_free(CsvTable *table);

#endif
