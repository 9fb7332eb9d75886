/* Commands and the blocks around them. Nothing is decided: an assignment that may or may not run
 * makes its variable unknown. */
#include "runner/import/shell.h"

#include <string.h>

#include "engine/support/alloc.h"
#include "engine/support/text.h"
#include "runner/import/shell_word.h"

typedef struct {
    const char *opener, *closer;
} Block;

static const Block BLOCKS[] = {{"if", "fi"},      {"case", "esac"},  {"for", "done"},
                               {"while", "done"}, {"until", "done"}, {"select", "done"},
                               {"{", "}"},        {"(", ")"}};

typedef struct {
    ShellReader reader;
    const Block *blocks[SHELL_MAX_DEPTH];
    int block_lines[SHELL_MAX_DEPTH], depth;
    json_t *here_ends; /* of the here-documents that start after this line */
    bool optional;     /* whether an earlier command decides if this one runs */
    bool exited;
    char command[16]; /* "" until it has been read; "?" if it is of no interest */
    ShellWord word, previous;
} Script;

/* `words` has a space before and after each. */
static bool is_among(const char *word, const char *words)
{
    size_t length = strlen(word);
    for (const char *at = words; length && !strchr(word, ' ') && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool declares(const Script *script)
{
    return is_among(script->command, " export declare typeset readonly ");
}

static void forget(Script *script, const char *name, size_t length, const char *why)
{
    if (length)
        shell_assign(&script->reader, name, length, "", &(ShellWord){.unknown = why});
}

/* The names that arithmetic such as `epochs += 5` changes. */
static void forget_changed(Script *script, const char *text, const char *end)
{
    for (const char *at = text; at < end; at++) {
        size_t length = shell_name_length(at);
        if (!length)
            continue;
        const char *after = at + length + strspn(at + length, " ");
        const char *equals = after + (*after && strchr("+-*/%", *after));
        bool steps = (strspn(after, "+") >= 2 || strspn(after, "-") >= 2) ||
                     (at - text >= 2 && at[-1] == at[-2] && strchr("+-", at[-1]));
        if (steps || (equals[0] == '=' && equals[1] != '='))
            forget(script, at, length, "an arithmetic command changes it");
        at += length - 1;
    }
}

/* Whether the word has the form name=value or name+=value, and if so assigns it. */
static bool assign(Script *script, ShellWord *word)
{
    size_t length = shell_name_length(word->text);
    const char *rest = word->text + length;
    if (length && (*rest == '[' || text_starts_with(rest, "+=")) && strchr(rest, '='))
        forget(script, word->text, length, "it is an array, or is added to");
    else if (length && *rest == '=')
        shell_assign(&script->reader, word->text, length, rest + 1, word);
    else
        return false;
    return true;
}

static void take_argument(Script *script)
{
    const char *text = script->word.text, *before = script->previous.text;
    if (*text == '=' && (declares(script) || strcmp(before, script->command) == 0))
        forget(script, before, shell_name_length(before), "the shell allows no space before '='");
    else if (declares(script))
        assign(script, &script->word);
    else if (strcmp(script->command, "unset") == 0 && shell_name_length(text))
        json_object_set_new(script->reader.pending, text, json_null());
    else if (strcmp(script->command, "let") == 0)
        forget_changed(script, text, text + strlen(text));
    else if (is_among(script->command, " read mapfile readarray getopts ") ||
             (strcmp(script->command, "printf") == 0 && strcmp(before, "-v") == 0))
        forget(script, text, shell_name_length(text), "a command sets it");
    else if (is_among(script->command, " for select ") && strcmp(before, script->command) == 0)
        forget(script, text, shell_name_length(text), "a loop sets it; write that as a sweep");
}

/* Not cleared in place, which costs as much as the most that it has ever held. */
static void drop_pending(ShellReader *reader)
{
    json_decref(reader->pending);
    reader->pending = json_object();
}

static void take_command(Script *script)
{
    ShellReader *reader = &script->reader;
    const ShellWord *word = &script->word;
    bool fits = word->length > 0 && word->length < sizeof script->command && !word->unknown;
    snprintf(script->command, sizeof script->command, "%s", fits ? word->text : "?");
    const char *name;
    json_t *variable;
    json_object_foreach (reader->pending, name, variable)
        json_array_append_new(
            reader->notes, json_sprintf("line %d: %s is set only for the command that follows it",
                                        reader->line, name));
    drop_pending(reader);
    if (is_among(script->command, " source . eval "))
        json_array_append_new(reader->notes,
                              json_sprintf("line %d: '%s' is not followed, so whatever it sets is "
                                           "missing",
                                           reader->line, script->command));
}

static bool in_block(const Script *script, const char *opener)
{
    for (int i = 0; i < script->depth; i++)
        if (strcmp(script->blocks[i]->opener, opener) == 0)
            return true;
    return false;
}

/* Makes the command's assignments last. One in a pipe or in the background does not count. */
static void end_command(Script *script, bool aside)
{
    ShellReader *reader = &script->reader;
    bool certain = script->depth == 0 && !script->optional && !aside;
    const char *name;
    json_t *variable;
    json_object_foreach (reader->pending, name, variable) {
        /* A function may be called at any later time. */
        if (json_object_get(json_object_get(reader->variables, name), "in_function"))
            continue;
        json_object_del(reader->variables, name);
        if (certain && json_is_object(variable))
            json_object_set(reader->variables, name, variable);
        else if (!certain)
            json_object_set_new(
                reader->variables, name,
                json_pack("{s:i, s:s, s:o*}", "line", reader->line, "unknown",
                          "it is set under a condition, or in a loop, a function or a subshell",
                          "in_function", in_block(script, "{") ? json_true() : NULL));
    }
    drop_pending(reader);
    script->exited |= certain && is_among(script->command, " exit return ");
    *script->command = '\0';
}

/* Opens or closes a block if the word does. */
static bool follow_blocks(Script *script, const char *word, bool *matched)
{
    const Block *open = script->depth ? script->blocks[script->depth - 1] : NULL;
    *matched = true;
    if (open && strcmp(word, open->closer) == 0) {
        script->depth--;
        return true;
    }
    for (const Block *block = BLOCKS; block < BLOCKS + COUNT_OF(BLOCKS); block++) {
        if (strcmp(word, block->opener) == 0) {
            if (script->depth == SHELL_MAX_DEPTH)
                return shell_refuse(&script->reader, script->reader.line,
                                    "blocks are nested too deeply");
            script->block_lines[script->depth] = script->reader.line;
            script->blocks[script->depth++] = block;
            return true;
        }
        /* A pattern in a `case` ends with a parenthesis of its own. */
        if (strcmp(word, block->closer) == 0 && !(*word == ')' && in_block(script, "case")))
            return error_set(script->reader.error, DD_BAD_INPUT, "%s:%d: unexpected '%s'",
                             script->reader.file, script->reader.line, word);
    }
    *matched = false;
    return true;
}

static bool read_word(Script *script)
{
    ShellReader *reader = &script->reader;
    ShellWord *word = &script->word;
    const char *start = reader->at;
    size_t name_length = shell_name_length(start);
    bool first = !*script->command;
    script->previous = *word;
    reader->sees_pending = first;
    if (!shell_read_word(reader, word))
        return false;
    if (*reader->at == '(' && reader->at[-1] == '=') {
        word->unknown = "it is an array";
        if (!shell_skip_parentheses(reader))
            return false;
    }
    if (!first) {
        take_argument(script);
        if (strcmp(script->command, "function") == 0) /* its body follows its name */
            *script->command = '\0';
        return true;
    }
    if (name_length && start[name_length] && strchr("=+[", start[name_length]) &&
        assign(script, word))
        return true;
    bool bare = (size_t)(reader->at - start) == word->length, is_block = false;
    if (bare && !follow_blocks(script, word->text, &is_block))
        return false;
    if (is_among(word->text, " for select case ") ||
        !(is_block || (bare && is_among(word->text, " then else elif do ! time "))))
        take_command(script);
    return true;
}

static bool read_redirection(Script *script)
{
    ShellReader *reader = &script->reader;
    bool is_here = strspn(reader->at, "<") == 2;
    reader->at += strspn(reader->at, "<>&|");
    reader->at += is_here && *reader->at == '-';
    reader->at += strspn(reader->at, " \t");
    ShellWord target;
    if (*reader->at == '(')
        return shell_skip_parentheses(reader);
    if (!shell_read_word(reader, &target))
        return false;
    if (is_here)
        json_array_append_new(script->here_ends, json_string_nocheck(target.text));
    return true;
}

static void skip_here_documents(Script *script)
{
    ShellReader *reader = &script->reader;
    for (size_t i = 0; i < json_array_size(script->here_ends) && *reader->at; reader->line++) {
        const json_t *end = json_array_get(script->here_ends, i);
        reader->at += strspn(reader->at, "\t");
        size_t length = strcspn(reader->at, "\n");
        i += length == json_string_length(end) &&
             strncmp(reader->at, json_string_value(end), length) == 0;
        reader->at += length + (reader->at[length] == '\n');
    }
    json_array_clear(script->here_ends);
}

static bool read_operator(Script *script)
{
    ShellReader *reader = &script->reader;
    const char *start = reader->at;
    if (text_starts_with(start, "((")) {
        bool ok = shell_skip_parentheses(reader);
        forget_changed(script, start, reader->at);
        strcpy(script->command, "?");
        return ok;
    }
    bool doubled = strchr("&|", *start) && start[1] == *start, matched;
    bool empty = !*script->command && json_object_size(reader->pending) == 0;
    bool succeeds = (!*script->command || declares(script)) && !empty && !script->optional;
    end_command(script, strchr("&|", *start) && !doubled);
    reader->at += 1 + doubled;
    if (*start == '|' || (*start == '&' && doubled))
        script->optional = *start == '|' || !succeeds;
    else if (*start != '\n' || !empty) /* a line may end with && */
        script->optional = false;
    if (*start == '\n') {
        reader->line++;
        skip_here_documents(script);
    }
    return !strchr("()", *start) || follow_blocks(script, (char[]){*start, '\0'}, &matched);
}

static bool read_script(Script *script)
{
    ShellReader *reader = &script->reader;
    bool ok = true;
    while (ok && *reader->at && !script->exited) {
        const char *at = reader->at;
        size_t digits = strspn(at, "0123456789");
        if (*at == ' ' || *at == '\t') {
            reader->at++;
        } else if (at[0] == '\\' && at[1] == '\n') {
            reader->at += 2;
            reader->line++;
        } else if (*at == '#') {
            reader->at += strcspn(at, "\n");
        } else if (at[digits] == '<' || at[digits] == '>' || text_starts_with(at, "&>")) {
            reader->at += digits;
            ok = read_redirection(script);
        } else {
            ok = strchr("\n;&|()", *at) ? read_operator(script) : read_word(script);
        }
    }
    end_command(script, false);
    if (ok && script->depth)
        return error_set(reader->error, DD_BAD_INPUT, "%s:%d: '%s' has no '%s'", reader->file,
                         script->block_lines[script->depth - 1],
                         script->blocks[script->depth - 1]->opener,
                         script->blocks[script->depth - 1]->closer);
    return ok;
}

json_t *shell_variables(const char *file, const char *text, json_t *notes, DdError *error)
{
    Script script = {.reader = {.file = file,
                                .at = text,
                                .line = 1,
                                .variables = json_object(),
                                .pending = json_object(),
                                .notes = notes,
                                .error = error},
                     .here_ends = json_array()};
    bool ok = read_script(&script);
    json_decref(script.here_ends);
    json_decref(script.reader.pending);
    if (!ok)
        json_decref(script.reader.variables);
    return ok ? script.reader.variables : NULL;
}
