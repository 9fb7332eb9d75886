#include "runner/commands/lists.h"

#include <string.h>

#include "engine/support/alloc.h"
#include "runner/spec/value.h"

static json_t *split_values(const Arguments *arguments, const char *name, const char *separators)
{
    json_t *list = json_array();
    for (int i = 0; i < arguments->option_count; i++) {
        if (strcmp(arguments->options[i].name, name) != 0)
            continue;
        char *copy = text_copy(arguments->options[i].value), *rest = copy;
        for (const char *word; (word = strtok_r(NULL, separators, &rest));)
            json_array_append_new(list, value_of_text(word));
        free(copy);
    }
    return list;
}

json_t *option_values(const Arguments *arguments, const char *name)
{
    return split_values(arguments, name, "");
}

json_t *option_keys(const Arguments *arguments, const char *name)
{
    return split_values(arguments, name, ", ");
}
