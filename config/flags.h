/* The one parser of command lines. Its tables also write --help, the man page and the shells' completions.
 *
 * A flag is --name VALUE or --name=VALUE, and a switch is --name or --name=false. In a name, letter case and
 * '_' for '-' make no difference. Numbers take units; see text.h. */
#ifndef FV_CONFIG_FLAGS_H
#define FV_CONFIG_FLAGS_H

#include "base/error.h"
#include "base/quantity.h"

/* Arguments in the order given. They point into argv. */
typedef struct fv_words {
    const char **at;
    int count;
} fv_words;

fovea_status fv_words_append(fv_words *words, const char *word, fovea_error *err);
void fv_words_free(fv_words *words);

typedef struct fv_flag fv_flag;

struct fv_flag {
    const char *name; /* without its dashes */
    const char
        *form; /* what --help calls the value, or null for a switch; "a|b" lists the only ones allowed */
    const char *help;
    const char *initial; /* optional: the default, for --help */

    /* Where the value goes. Exactly one of these is set. */
    bool *on;
    const char **text;
    fv_words *list; /* the flag may be repeated */
    int64_t *integer;
    double *real;
    fovea_status (*take)(const fv_flag *flag, const char *text, fovea_error *err);

    fv_interval allowed; /* of `integer` or `real` */
    const void *row;     /* for `take`: the setting or request field that the flag stands for */
    void *user;          /* likewise */
    bool unchecked;      /* `take` gets any text, even an empty one, whatever `form` says */
};

/* Flags under one heading. They come from a table of flags, or are made from the rows of another table. A
 * list of groups ends with an empty one. */
typedef struct fv_flag_group {
    const char *heading;
    const fv_flag *table; /* ends with an empty entry */
    /* Returns false past the last row. For a row that has no flag, it leaves the name null. */
    bool (*make)(size_t row, void *user, fv_flag *flag);
    void *user;
} fv_flag_group;

/* Visits every flag: for (fv_flag_cursor at = {.group = groups}; fv_flag_next(&at);) use(&at.flag); */
typedef struct fv_flag_cursor {
    const fv_flag_group *group;
    size_t next_row;
    fv_flag flag;
} fv_flag_cursor;

bool fv_flag_next(fv_flag_cursor *cursor);

/* Fills the flags' targets, and `operands` (null if the command, argv[0], takes none). A choice is turned to
 * lower case where it lies in argv. Afterwards the caller frees the flags and the operands, even on failure.
 */
fovea_status fv_flags_parse(int argc, char **argv, const fv_flag_group *groups, fv_words *operands,
                            fovea_error *err);
void fv_flags_free(const fv_flag_group *groups);

/* Passes on a status from reading the value of --`name`. On failure it puts that flag before the message. */
fovea_status fv_blame_flag(const char *name, fovea_status status, fovea_error *err);

enum { FV_FLAG_NAME_SIZE = 48 };

/* A flag's name as it is shown, with '-' for '_'. */
const char *fv_flag_shown(const char *name, char shown[FV_FLAG_NAME_SIZE]);

#endif
