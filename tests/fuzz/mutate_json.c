/* Changing bytes nearly always breaks JSON, which then stops in Jansson and never reaches our
 * code. So most mutations here change one value of one line, and keep it well formed. */
#include <jansson.h>
#include <string.h>

#include "kernels/random.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static const char *const AWKWARD_VALUES[] = {
    "null",
    "true",
    "false",
    "\"\"",
    "[]",
    "{}",
    "[0]",
    "[[]]",
    "0",
    "1",
    "-1",
    "0.5",
    "1e308",
    "-1e308",
    "1e19",
    "65536",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
};

static size_t below(Random *random, size_t limit)
{
    return (size_t)random_below(random, (int64_t)limit);
}

/* A member of an object or an array. */
typedef struct {
    json_t *parent, *value;
    const char *key;
    size_t index;
} Member;

typedef struct {
    Member *members;
    size_t count;
} Members;

static void collect(json_t *parent, Members *all)
{
    Member member = {.parent = parent};
    json_array_foreach (parent, member.index, member.value) {
        *ARRAY_PUSH(all->members, all->count) = member;
        collect(member.value, all);
    }
    json_object_foreach (parent, member.key, member.value) {
        *ARRAY_PUSH(all->members, all->count) = member;
        collect(member.value, all);
    }
}

/* By libFuzzer, which knows the words that the parser compares with. */
static json_t *mutated_text(const char *text)
{
    char buffer[64] = "";
    snprintf(buffer, sizeof buffer, "%s", text);
    size_t size = LLVMFuzzerMutate((uint8_t *)buffer, strlen(buffer), sizeof buffer);
    json_t *mutated = json_stringn(buffer, strnlen(buffer, size));
    return mutated ? mutated : json_string(text);
}

static json_t *nearby_value(const json_t *value, Random *random)
{
    if (json_is_string(value))
        return mutated_text(json_string_value(value));
    if (json_is_integer(value))
        return json_integer(json_integer_value(value) ^ (1 << below(random, 6)));
    if (json_is_real(value))
        return json_real(json_real_value(value) + (double)below(random, 5) - 2);
    return json_boolean(below(random, 2));
}

static void mutate_member(const Members *all, Random *random)
{
    enum { REMOVE, INSERT, BORROW, AWKWARD, NEARBY, WAYS };
    const Member *member = &all->members[below(random, all->count)],
                 *other = &all->members[below(random, all->count)];
    size_t way = below(random, WAYS);
    if (way == REMOVE && member->key) {
        json_object_del(member->parent, member->key);
    } else if (way == REMOVE) {
        json_array_remove(member->parent, member->index);
    } else if (way == INSERT && member->key) {
        json_t *key = mutated_text(other->key ? other->key : member->key);
        json_object_set_new(member->parent, json_string_value(key), json_deep_copy(other->value));
        json_decref(key);
    } else if (way == INSERT) {
        json_array_insert_new(member->parent, member->index, json_deep_copy(member->value));
    } else {
        const char *awkward = AWKWARD_VALUES[below(random, COUNT_OF(AWKWARD_VALUES))];
        json_t *value = way == BORROW    ? json_deep_copy(other->value)
                        : way == AWKWARD ? json_loads(awkward, JSON_DECODE_ANY, NULL)
                                         : nearby_value(member->value, random);
        if (member->key)
            json_object_set_new(member->parent, member->key, value);
        else
            json_array_set_new(member->parent, member->index, value);
    }
}

/* NULL unless the line is JSON with something inside. */
static char *mutated_line(const uint8_t *line, size_t length, Random *random)
{
    json_t *root = json_loadb((const char *)line, length, 0, NULL);
    Members all = {0};
    collect(root, &all);
    if (all.count)
        mutate_member(&all, random);
    char *text = all.count ? json_dumps(root, JSON_COMPACT) : NULL;
    free(all.members);
    json_decref(root);
    return text;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    Random random = random_stream(seed, "mutation", 0);
    if (size == 0 || below(&random, 4) == 0)
        return LLVMFuzzerMutate(data, size, max_size);

    size_t start = below(&random, size), end = start;
    while (start > 0 && data[start - 1] != '\n')
        start--;
    while (end < size && data[end] != '\n')
        end++;
    char *line = mutated_line(data + start, end - start, &random);
    size_t length = line ? strlen(line) : 0, new_size = start + length + size - end;
    if (line && new_size <= max_size) {
        memmove(data + start + length, data + end, size - end);
        memcpy(data + start, line, length); /* NOLINT(bugprone-not-null-terminated-result) */
    } else {
        new_size = LLVMFuzzerMutate(data, size, max_size);
    }
    free(line);
    return new_size;
}
