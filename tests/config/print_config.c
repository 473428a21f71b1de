/* Prints the settings that `fovea serve` would have, as KEY=VALUE lines. */
#include <inttypes.h>

#include "config/settings.h"

static void print_setting(fv_config *config, const fv_option *option)
{
    const void *field = fv_option_field(config, option);
    if (option->kind == FV_OPTION_SWITCH)
        printf("%s=%s\n", option->key, *(const bool *)field ? "true" : "false");
    else if (option->kind == FV_OPTION_DURATION)
        printf("%s=%g\n", option->key, *(const double *)field);
    else if (option->kind < FV_OPTION_WORD)
        printf("%s=%" PRId64 "\n", option->key, *(const int64_t *)field);
    else
        printf("%s=%s\n", option->key, *(char *const *)field ? *(char *const *)field : "");
}

int main(int argc, char **argv)
{
    fv_config config;
    fovea_error err;
    const fovea_status status = fv_config_load(&config, FV_CONFIG_SERVER, &argc, argv, &err);
    for (size_t i = 0; status == FOVEA_OK && i < fv_option_count; i++)
        print_setting(&config, &fv_options[i]);
    if (status != FOVEA_OK)
        fprintf(stderr, "%s\n", err.message);
    fv_config_free(&config);
    return status == FOVEA_OK ? 0 : 2;
}
