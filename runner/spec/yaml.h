/* Reading YAML as a flat list of dotted keys, with the line of each. */
#ifndef RUNNER_SPEC_YAML_H
#define RUNNER_SPEC_YAML_H

#include <jansson.h>

#include "engine/engine.h"

typedef struct YamlFile YamlFile;

typedef struct {
    char *key;
    json_t *raw;     /* a string, null, or an array of those or of arrays of those */
    YamlFile *items; /* in place of `raw`, for a list of mappings */
    size_t item_count;
    size_t line;
} YamlEntry;

struct YamlFile {
    YamlEntry *entries;
    size_t count;
};

/* Follows anchors and merge keys. Top-level keys that start with "x-" are skipped, which gives
 * anchors somewhere to be defined. */
bool yaml_read_file(const char *path, YamlFile *file, DdError *error);
void yaml_file_free(YamlFile *file);

/* What follows "section." in the key, "" if it is the section itself, or NULL if it is outside. */
const char *yaml_key_within(const char *key, const char *section);

/* Nothing, or an empty list. */
bool yaml_is_blank(const YamlEntry *entry);

/* A value from the command line: YAML if it starts with a bracket or a quote, else plain text. */
json_t *yaml_read_value(const char *text, DdError *error);

#endif
