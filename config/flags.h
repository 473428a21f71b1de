/* Command-line flags, from tables that also write --help, the man page and the shells' completions. */
#ifndef FV_CLI_FLAGS_H
#define FV_CLI_FLAGS_H

#include "base/error.h"

/* Arguments in the order given. They point into argv. */
typedef struct fv_words {
    const char **at;
    int count;
} fv_words;

/* Exactly one target is set, and its type is the flag's. A table ends with an empty entry. */
typedef struct fv_flag {
    const char *name;  /* without its dashes */
    const char *value; /* what --help calls the value; "a|b" lists the only ones allowed */
    const char *help;
    bool *on;
    const char **text;
    fv_words *list;   /* may be repeated */
    int64_t *integer; /* from `least` to `most` */
    double *real;     /* above 0, up to `most` */
    int64_t least, most;
    bool or_zero; /* `real` may be 0 too */
} fv_flag;

/* A list of groups ends with an empty one. */
typedef struct fv_flag_group {
    const char *heading;
    const fv_flag *flags;
} fv_flag_group;

/* Fills the flags' targets, and `operands` (null if the command, argv[0], takes none).
 * Afterwards the caller frees the flags and the operands, even on failure. */
fovea_status fv_flags_parse(int argc, char **argv, const fv_flag_group *groups, fv_words *operands,
                            fovea_error *err);
void fv_flags_free(const fv_flag_group *groups);
void fv_words_free(fv_words *words);

/* Read the value of --`flag`: a whole number from `least` to `most`; WIDTHxHEIGHT, each up to `most`. */
fovea_status fv_flag_integer(const char *flag, const char *text, int64_t least, int64_t most, int64_t *value,
                             fovea_error *err);
fovea_status fv_flag_size(const char *flag, const char *text, int most, int *width, int *height,
                          fovea_error *err);

/* The place of `word` among `choices`, as in "a|b|c", or -1. */
int fv_choice_index(const char *choices, const char *word);

#endif
