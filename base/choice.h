/* A fixed set of words, written as "a|b|c", which is also how --help and error messages show it. */
#ifndef FV_BASE_CHOICE_H
#define FV_BASE_CHOICE_H

#include "base/common.h"

/* The place of `word` among `choices`, or -1. A choice may be empty, as the first of "|px" is. */
int fv_choice_index(const char *choices, const char *word);
bool fv_is_choice_in_any_case(const char *choices, const char *word);

/* The choice at place `index`, which ends after *length bytes; null past the last. */
const char *fv_choice_at(const char *choices, int index, int *length);

#endif
