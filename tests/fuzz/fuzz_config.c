/* A YAML file, whose values pass through the code that the environment and the flags use too. */
#include "config/settings.h"
#include "tests/fuzz/support.h"

static void check_range(fv_config *config, const fv_option *option)
{
    const void *field = fv_option_field(config, option);
    const double value =
        option->kind == FV_OPTION_DURATION ? *(const double *)field : (double)*(const int64_t *)field;
    assert(value == 0 || (value >= option->low && value <= option->high));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fv_config config = {0};
    fovea_error err;
    fuzz_succeeded(fv_config_read_file(&config, fuzz_write("config.yaml", data, bytes), &err), &err);
    for (const fv_option *option = fv_options; option < fv_options + fv_option_count; option++) {
        if (option->kind > FV_OPTION_SWITCH && option->kind < FV_OPTION_WORD)
            check_range(&config, option);
    }
    fv_config_free(&config);
    return 0;
}
