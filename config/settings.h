/* The one table of settings, from which every source and the help text are read. */
#ifndef FV_CONFIG_SETTINGS_H
#define FV_CONFIG_SETTINGS_H

#include "base/quantity.h"
#include "config/config.h"

/* Which settings a command has flags for. A file, the environment and --set may hold any key. */
typedef enum fv_setting_scope {
    FV_NO_SETTINGS,
    FV_ENGINE_SETTINGS, /* commands that load a model; their --max-pixels is the request's */
    FV_SERVER_SETTINGS, /* every setting */
} fv_setting_scope;

typedef enum fv_setting_kind {
    FV_SETTING_SWITCH, /* bool */
    FV_SETTING_NUMBER, /* int64_t if its quantity is whole, else double */
    FV_SETTING_WORD,   /* this and the rest: char * */
    FV_SETTING_LIST,   /* names with commas between them, in their own letter case */
    FV_SETTING_CHOICE,
    FV_SETTING_DEVICE,
    FV_SETTING_PATH,
    FV_SETTING_ENDPOINT,
    FV_SETTING_ADDRESS,
} fv_setting_kind;

typedef struct fv_setting {
    const char *key;
    size_t offset; /* in fv_config */
    fv_setting_scope scope;
    fv_setting_kind kind;
    const char *form;    /* as in fv_flag */
    const char *initial; /* null leaves the choice to the engine or the server */
    const char *help;
    fv_interval allowed; /* of a number */
} fv_setting;

extern const fv_setting fv_all_settings[];
extern const size_t fv_setting_count;

/* Letter case, and '-' for '_', make no difference. Null if there is no such key. */
const fv_setting *fv_setting_find(const char *key, size_t length);
/* The same, for a key that must exist. */
fovea_status fv_setting_require(const char *key, size_t length, const fv_setting **setting, fovea_error *err);
/* The key that `misspelt` is closest to, or null if none is close. */
const char *fv_setting_suggest(const char *misspelt);

static inline void *fv_setting_field(fv_config *config, const fv_setting *setting)
{
    return (char *)config + setting->offset;
}

#endif
