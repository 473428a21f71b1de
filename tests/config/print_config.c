/* Prints the settings that `fovea serve` would have, as KEY=VALUE lines. */
#include <inttypes.h>
#include <stdio.h>

#include "config/load.h"
#include "tests/support/settings.h"

static void print_setting(fv_config *config, const fv_setting *setting)
{
    const void *field = fv_setting_field(config, setting);
    if (setting->kind == FV_SETTING_SWITCH)
        printf("%s=%s\n", setting->key, *(const bool *)field ? "true" : "false");
    else if (setting->kind == FV_SETTING_NUMBER && !fv_is_whole(setting->allowed.quantity))
        printf("%s=%g\n", setting->key, *(const double *)field);
    else if (setting->kind == FV_SETTING_NUMBER)
        printf("%s=%" PRId64 "\n", setting->key, *(const int64_t *)field);
    else
        printf("%s=%s\n", setting->key, *(char *const *)field ? *(char *const *)field : "");
}

int main(int argc, char **argv)
{
    fv_config config;
    fovea_error err;
    const fovea_status status = read_server_settings(&config, argc, argv, &err);
    for (size_t i = 0; status == FOVEA_OK && i < fv_setting_count; i++)
        print_setting(&config, &fv_all_settings[i]);
    if (status != FOVEA_OK)
        fprintf(stderr, "%s\n", err.message);
    fv_config_free(&config);
    return status == FOVEA_OK ? 0 : 2;
}
