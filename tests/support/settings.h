/* For test programs that take the flags of `fovea serve`. */
#ifndef FV_TESTS_SUPPORT_SETTINGS_H
#define FV_TESTS_SUPPORT_SETTINGS_H

#include "config/load.h"

/* Call fv_config_free afterwards, even on failure. */
static inline fovea_status read_server_settings(fv_config *config, int argc, char **argv, fovea_error *err)
{
    *config = (fv_config){0};
    fv_config_flags given = {.scope = FV_SERVER_SETTINGS};
    const fv_flag_group groups[] = {fv_config_flag_group(&given), {0}};
    fovea_status status = fv_flags_parse(argc, argv, groups, NULL, err);
    if (status == FOVEA_OK)
        status = fv_config_load(config, &given, err);
    fv_config_flags_free(&given);
    return status;
}

#endif
