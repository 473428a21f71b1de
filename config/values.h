/* Checks a setting's text, and stores its value. */
#ifndef FV_CONFIG_VALUES_H
#define FV_CONFIG_VALUES_H

#include "config/settings.h"

/* Null or blank `text` restores the default. A message names neither the setting nor where it was read. */
fovea_status fv_setting_set(fv_config *config, const fv_setting *setting, const char *text, fovea_error *err);
/* The same, with the key before the message. */
fovea_status fv_setting_set_by_key(fv_config *config, const fv_setting *setting, const char *text,
                                   fovea_error *err);

/* A copy of `prefix` and `path`, with the path's leading "~" replaced by the home folder. */
fovea_status fv_expand_path(const char *prefix, const char *path, char **expanded, fovea_error *err);

/* Cuts white space off both ends, in place. That includes no-break spaces, which come with text pasted from
 * web pages. */
char *fv_trim(char *text);

#endif
