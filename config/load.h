/* Where settings come from. Each has one key, which serves in the YAML file, as FOVEA_KEY in the environment,
 * and as --key or --set KEY=VALUE. Later sources in that list win. */
#ifndef FV_CONFIG_LOAD_H
#define FV_CONFIG_LOAD_H

#include "config/config.h"
#include "config/flags.h"
#include "config/settings.h"

/* What a command line says about settings. It is kept until the file and the environment have been read. */
typedef struct fv_config_flags {
    fv_setting_scope scope; /* which settings have a flag; --set takes any */
    const char *file;
    fv_words assignments; /* pairs of a flag's name and its value */
} fv_config_flags;

/* The flags for fv_flags_parse, which fills `given`: --config, --set, and one for each setting in scope. */
fv_flag_group fv_config_flag_group(fv_config_flags *given);
void fv_config_flags_free(fv_config_flags *given);

/* Fills `config` from the defaults, the file that --config or FOVEA_CONFIG names, the environment and the
 * flags. Call fv_config_free afterwards, even on failure. */
fovea_status fv_config_load(fv_config *config, const fv_config_flags *given, fovea_error *err);
void fv_config_free(fv_config *config);

#endif
