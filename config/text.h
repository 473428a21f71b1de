/* Numbers and switches as people write them, on the command line, in the environment and in files.
 * A message says what was expected, and leaves it to the caller to say where. */
#ifndef FV_CONFIG_TEXT_H
#define FV_CONFIG_TEXT_H

#include "base/error.h"
#include "base/quantity.h"

/* Fails with: expected `what`, not "`text`". */
fovea_status fv_expected(const char *what, const char *text, fovea_error *err);

fovea_status fv_read_switch(const char *text, bool *value, fovea_error *err);

/* Takes any unit of the quantity, such as 2MP, 512MiB or 1min, and gives the value in the quantity's own. */
fovea_status fv_read_number(const char *text, const fv_interval *allowed, double *value, fovea_error *err);

/* Refuses a number that has two readings: "4.096" is a whole number in much of Europe, and "010" is eight in
 * YAML 1.1. */
fovea_status fv_refuse_ambiguous(const char *text, fovea_error *err);

/* WIDTHxHEIGHT, each from 1 to `most`. */
fovea_status fv_read_size(const char *text, int most, int *width, int *height, fovea_error *err);

/* Whether the first `length` bytes of `typed` spell `name`. Letter case, and '-' for '_', make no difference.
 */
bool fv_is_spelt(const char *name, const char *typed, size_t length);
/* By the same rules, how many insertions, deletions, replacements and swaps of neighbours lie between them.
 */
size_t fv_edit_distance(const char *name, const char *typed, size_t length);

#endif
