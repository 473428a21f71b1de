#include "base/choice.h"

#include <string.h>
#include <strings.h>

static int find(const char *choices, const char *word, int (*compare)(const char *, const char *, size_t))
{
    for (int index = 0;; index++) {
        const size_t length = strcspn(choices, "|");
        if (length == strlen(word) && !compare(choices, word, length))
            return index;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

int fv_choice_index(const char *choices, const char *word)
{
    return find(choices, word, strncmp);
}

bool fv_is_choice_in_any_case(const char *choices, const char *word)
{
    return find(choices, word, strncasecmp) >= 0;
}

const char *fv_choice_at(const char *choices, int index, int *length)
{
    for (; index > 0; index--) {
        choices = strchr(choices, '|');
        if (!choices)
            return NULL;
        choices++;
    }
    *length = (int)strcspn(choices, "|");
    return choices;
}
