/* One file of a golden model's text side, beside the others. The input's first byte chooses from `cases`, and
 * the rest is the file. */
#include <string.h>
#include <unistd.h>

#include "pipeline/models/model.h"
#include "tests/fuzz/tokenize.h"

static const struct {
    const char *model, *file;
} cases[] = {
    {"clip", "tokenizer.json"},    {"clip", "tokenizer_config.json"},    {"clip", "config.json"},
    {"siglip", "spiece.model"},    {"siglip", "tokenizer_config.json"},  {"siglip", "config.json"},
    {"siglip2", "tokenizer.json"}, {"siglip2", "tokenizer_config.json"}, {"clip", "merges.txt"},
};

static void use_text_side(void)
{
    static const char sample[] =
        "It's A caf\xc3\xa9, e\xcc\x81 \xef\xac\x81 <unk></s><eos> \xe7\x8c\xab\n\n12 <|endoftext|>";
    fv_model *vision;
    fv_text_side *text;
    fovea_error err;
    if (!fuzz_succeeded(fv_model_open(fuzz_folder(), &vision, &err), &err))
        return;
    if (fuzz_succeeded(fv_text_open(vision, &text, &err), &err)) {
        fuzz_tokenize(text, sample, sizeof sample);
        fv_text_close(text);
    }
    fv_model_close(vision);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const char pieces[] =
        "{\"a\":0,\"b\":1,\"ab\":2,\"b</w>\":3,\"ab</w>\":4,\"<|startoftext|>\":798,\"<|endoftext|>\":799}";
    if (!bytes || data[0] >= FV_COUNT(cases))
        return 0;
    const char *model = cases[data[0]].model, *file = cases[data[0]].file;
    const bool linked = fuzz_link("text_models", model, "*", true);
    assert(linked);
    if (strcmp(file, "merges.txt") == 0) {
        unlink(fuzz_path("tokenizer.json"));
        fuzz_write("vocab.json", pieces, sizeof pieces - 1);
    }
    fuzz_write(file, data + 1, bytes - 1);
    use_text_side();
    unlink(fuzz_path("vocab.json"));
    unlink(fuzz_path(file));
    fuzz_link("text_models", model, "*", false); /* some are gone already */
    return 0;
}
