/* A YAML file, whose values pass through the code that the environment and the flags use too. */
#include "config/file.h"
#include "config/load.h"
#include "tests/fuzz/support.h"

static void check_range(fv_config *config, const fv_setting *setting)
{
    const void *field = fv_setting_field(config, setting);
    const double value =
        fv_is_whole(setting->allowed.quantity) ? (double)*(const int64_t *)field : *(const double *)field;
    assert(value == 0 || fv_is_within(&setting->allowed, value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fv_config config = {0};
    fovea_error err;
    fuzz_succeeded(fv_config_read_file(&config, fuzz_write("config.yaml", data, bytes), &err), &err);
    for (const fv_setting *setting = fv_all_settings; setting < fv_all_settings + fv_setting_count;
         setting++) {
        if (setting->kind == FV_SETTING_NUMBER)
            check_range(&config, setting);
    }
    fv_config_free(&config);
    return 0;
}
