/* The one table of settings. It drives parsing, 2dnet's names, help, the reference page, run
 * identity, the engine's configuration and the database's columns. */
#ifndef RUNNER_SPEC_SETTINGS_H
#define RUNNER_SPEC_SETTINGS_H

#include "engine/engine.h"
#include "runner/spec/value.h"

typedef enum {
    TYPE_TEXT,
    TYPE_PATH,
    TYPE_INTEGER,
    TYPE_REAL,
    TYPE_BOOL,
    TYPE_CHOICE,
    TYPE_RANGE
} SettingType;

enum { MAX_CHOICES = 6, MAX_SYNONYMS = 3 };

typedef struct {
    const char *key; /* NULL ends the table */
    SettingType type;
    /* The default, as a spec writes it. If it is `auto` or `none`, that word is also a value, and
     * reaches the engine as zero. Identities leave defaults out, so a default never changes. */
    const char *fallback;
    const char *help;
    double min, max;
    const char *choices[MAX_CHOICES + 1]; /* in the order of the engine's enum */
    struct {
        const char *word, *means;
    } synonyms[MAX_SYNONYMS];
    const char *alias;                      /* 2dnet's name */
    const char *supported[MAX_CHOICES + 1]; /* if any are listed, other values are refused */
    size_t field;                           /* 1 + the offset in DdConfig, or 0 */
    bool outside_identity;
    bool (*identity_if)(const json_t *values); /* if set, it is outside unless this holds */
    bool legacy; /* only read, for 2dnet's sake: never stored or listed */
    /* Why the setting has no effect given all the values, or NULL if it has one. */
    const char *(*idle_because)(const json_t *values);
} Setting;

extern const Setting SETTINGS[];

/* By key or by 2dnet's name; NULL if there is none. */
const Setting *setting_find(const char *key);
const Setting *setting_require(const char *key, DdError *error);

/* The key with its dots as underscores. */
char *setting_column(const Setting *setting);

/* `raw` is a string, an array of strings, or null. A relative path starts from `folder`, or from
 * the working folder if that is NULL. Returns the typed value, or NULL. */
json_t *setting_parse(const Setting *setting, const json_t *raw, const char *folder,
                      DdError *error);
json_t *setting_default(const Setting *setting);

/* What may be written, such as "a whole number from 1 to 1024, or auto". */
char *setting_describe_values(const Setting *setting);

/* The words, which end with NULL, as "a, b or c". */
char *words_join(const char *const words[]);
/* The word's position among them, or -1. */
int words_find(const char *const words[], const char *word);

#endif
