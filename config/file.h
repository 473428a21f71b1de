/* The YAML file of settings: one mapping of keys to scalars, with anchors and merges. */
#ifndef FV_CONFIG_FILE_H
#define FV_CONFIG_FILE_H

#include "config/config.h"

/* Sets what the file names, and leaves the rest. A message starts with the path and the line. */
fovea_status fv_config_read_file(fv_config *config, const char *path, fovea_error *err);

#endif
