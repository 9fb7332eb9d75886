/* The input is a list of tiles. */
#include <string.h>

#include "engine/formats/csv.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const COLUMNS[] = {"image_id", "grade", NULL};
    fuzz_empty_folder();
    DdError error = {0};
    CsvTable table;
    bool ok =
        fuzz_outcome(csv_read(fuzz_append("a.csv", data, size), COLUMNS, &table, &error), &error);
    for (size_t i = 0; ok && i < table.count; i++) {
        const CsvRow *row = &table.rows[i];
        fuzz_require(strlen(row->fields[0]) + strlen(row->fields[1]) < size);
        fuzz_require(row->line > (i ? row[-1].line : 1));
    }
    csv_free(&table);
    return 0;
}
