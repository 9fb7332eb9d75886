#include "engine/data/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static bool is_spelled(const char *word, const char *spellings)
{
    for (const char *next = spellings; *next; next += strspn(next, " ")) {
        size_t length = strcspn(next, " ");
        if (*next == '*' ? memmem(word, strlen(word), next + 1, length - 1) != NULL
                         : strlen(word) == length && memcmp(word, next, length) == 0)
            return true;
        next += length;
    }
    return false;
}

int spelling_find(const char *name, size_t length, const char *const spellings[], int count)
{
    char word[256];
    size_t used = 0;
    for (size_t i = 0; i < length && used + 1 < sizeof word; i++)
        if (isalnum((unsigned char)name[i]) || name[i] & 0x80)
            word[used++] = (char)tolower((unsigned char)name[i]);
    word[used] = '\0';
    while (count-- && !is_spelled(word, spellings[count]))
        continue;
    return count;
}
