/* A text, for each of the golden tokenizers. */
#include <stdio.h>

#include "pipeline/models/model.h"
#include "tests/fuzz/support.h"
#include "tests/fuzz/tokenize.h"

static const char *const models[] = {"clip", "siglip", "siglip2"};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static fv_model *visions[FV_COUNT(models)];
    static fv_text_side *sides[FV_COUNT(models)];
    for (size_t i = 0; i < FV_COUNT(models); i++) {
        if (!sides[i]) {
            char folder[1024];
            snprintf(folder, sizeof folder, "%s/golden/text_models/%s", FOVEA_TESTS_DIR, models[i]);
            const bool opened =
                !fv_model_open(folder, &visions[i], NULL) && !fv_text_open(visions[i], &sides[i], NULL);
            assert(opened);
        }
        fuzz_tokenize(sides[i], data, bytes);
    }
    return 0;
}
