/* The one table of settings, from which every source and the help text are read. */
#ifndef FV_CONFIG_SETTINGS_H
#define FV_CONFIG_SETTINGS_H

#include "config/config.h"

typedef enum fv_option_kind {
    FV_OPTION_SWITCH,   /* bool */
    FV_OPTION_COUNT,    /* int64_t */
    FV_OPTION_PIXELS,   /* int64_t */
    FV_OPTION_BYTES,    /* int64_t */
    FV_OPTION_DURATION, /* double, in milliseconds */
    FV_OPTION_WORD,     /* this and the rest: char * */
    FV_OPTION_LIST,     /* names with commas between them, in their own letter case */
    FV_OPTION_CHOICE,
    FV_OPTION_DEVICE,
    FV_OPTION_PATH,
    FV_OPTION_ENDPOINT,
    FV_OPTION_ADDRESS,
} fv_option_kind;

typedef struct fv_option {
    const char *key;
    size_t offset; /* in fv_config */
    fv_config_scope scope;
    fv_option_kind kind;
    const char *form;    /* shown after the flag; for a choice, the words between '|' */
    const char *initial; /* null leaves the choice to the engine or the server */
    const char *help;
    double low, high; /* for numbers */
} fv_option;

extern const fv_option fv_options[];
extern const size_t fv_option_count;

/* Letter case, and '-' for '_', make no difference. Null if there is no such key. */
const fv_option *fv_option_find(const char *key, size_t length);
/* The same, for a key that must exist. */
fovea_status fv_option_require(const char *key, size_t length, const fv_option **option, fovea_error *err);

/* Null or blank `text` restores the default. The message names the key, but not where it was read. */
fovea_status fv_option_set(fv_config *config, const fv_option *option, const char *text, fovea_error *err);

static inline void *fv_option_field(fv_config *config, const fv_option *option)
{
    return (char *)config + option->offset;
}

/* A copy of `prefix` and `path`, with the path's leading "~" replaced by the home folder. */
fovea_status fv_expand_path(const char *prefix, const char *path, char **expanded, fovea_error *err);

fovea_status fv_config_read_file(fv_config *config, const char *path, fovea_error *err);

#endif
