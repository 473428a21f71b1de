#include "pipeline/models/text.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/module.h"
#include "pipeline/checkpoint/layout.h"
#include "pipeline/models/families/registry.h"
#include "pipeline/text/module.h"

struct fv_text_side {
    fv_text_info info;
    fv_model model;
    const fv_tokenizers *tokenizers;
    fv_tokenizer *tokenizer;
    fv_tokenizer_info vocabulary;
};

/* ---- Opening ---- */

static fovea_status open_tokenizer(fv_text_side *t, const char *folder, const char *usual, fovea_error *err)
{
    const void *table;
    FV_TRY(fv_module_load("tokenizers", FV_TOKENIZERS_VERSION, &table, err));
    t->tokenizers = table;
    FV_TRY(t->tokenizers->open(folder, usual, &t->tokenizer, &t->vocabulary, err));
    fv_text_embedding *e = &t->model.text;
    if (t->vocabulary.largest_id >= e->vocabulary)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "the tokenizer has ids up to %d, but the text tower's vocab_size is %d: they are of "
                       "different models",
                       t->vocabulary.largest_id, e->vocabulary);
    if (e->causal && e->last_id != FV_LARGEST_ID && e->last_id != t->vocabulary.end_id)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       FV_CONFIG_FILE ": text_config.eos_token_id is %d; expected the tokenizer's, %d",
                       e->last_id, t->vocabulary.end_id);
    e->pad_id = t->vocabulary.pad_id;
    return FOVEA_OK;
}

static fovea_status read_side(fv_text_side *t, const fv_model *vision, fv_importer *im)
{
    const char *folder = fv_weights_folder(vision->weights);
    const fv_family *family = fv_find_family(&im->config);
    if (!family)
        return im->err->status;
    if (!family->read_text)
        return fv_fail(
            im->err, FOVEA_UNSUPPORTED,
            "a checkpoint of type %s has no text tower. Use a whole CLIP, SigLIP or SigLIP 2, such as "
            "google/siglip2-base-patch16-224",
            family->model_type);
    FV_TRY(fv_weights_open_text(folder, &t->model.weights, im->err));
    t->model.info = (fv_model_info){.family = family->name, .merge = 1, .temporal = 1, .rows_per_token = 1};
    t->model.levels = 1;
    family->read_text(im, &t->info);
    FV_TRY(im->err->status);
    if (t->model.info.dim != vision->info.dim)
        return fv_fail(im->err, FOVEA_UNSUPPORTED,
                       "its text vectors have %d columns, and its pictures' have %d", t->model.info.dim,
                       vision->info.dim);
    return open_tokenizer(t, folder, family->tokenizer, im->err);
}

fovea_status fv_text_open(const fv_model *vision, fv_text_side **text, fovea_error *err)
{
    if (sodium_init() < 0)
        return fv_fail(err, FOVEA_INTERNAL, "libsodium cannot start");
    fv_text_side *t = calloc(1, sizeof *t);
    if (!t)
        return fv_fail_memory(err);
    fovea_error first = {0};
    fv_importer im = {.model = &t->model,
                      .config = fv_section_load(fv_weights_folder(vision->weights), FV_CONFIG_FILE, &first),
                      .err = &first};
    const fovea_status status = read_side(t, vision, &im);
    json_decref(im.config.object);
    if (status != FOVEA_OK) {
        fv_text_close(t);
        return fv_fail(err, status, "the model cannot embed text: %s", first.message);
    }
    *text = t;
    return FOVEA_OK;
}

void fv_text_close(fv_text_side *text)
{
    if (!text)
        return;
    if (text->tokenizer)
        text->tokenizers->close(text->tokenizer);
    fv_weights_close(text->model.weights);
    free(text);
}

/* ---- Using ---- */

const fv_text_info *fv_text_describe(const fv_text_side *text)
{
    return &text->info;
}

const fv_model *fv_text_model(const fv_text_side *text)
{
    return &text->model;
}

fovea_status fv_text_digest(const fv_text_side *text, int threads, uint8_t digest[FV_DIGEST_BYTES],
                            fovea_error *err)
{
    uint8_t tower[FV_DIGEST_BYTES];
    FV_TRY(fv_model_digest(&text->model, threads, tower, err));
    crypto_generichash(digest, FV_DIGEST_BYTES, tower, sizeof tower, text->vocabulary.hash,
                       sizeof text->vocabulary.hash);
    return FOVEA_OK;
}

fovea_status fv_text_tokenize(const fv_text_side *text, const void *utf8, size_t bytes, fv_tokens *tokens,
                              fovea_error *err)
{
    return text->tokenizers->encode(text->tokenizer, utf8, bytes, text->info.max_tokens, tokens, err);
}

/* The token whose row is pooled is the last, unless the text spells out an end token of its own. */
static int pooled_token(const fv_text_embedding *e, const fv_tokens *tokens)
{
    int largest = 0;
    for (int i = 0; i < tokens->count; i++) {
        if (tokens->ids[i] == e->last_id)
            return i;
        if (tokens->ids[i] > tokens->ids[largest])
            largest = i;
    }
    return largest;
}

/* Under a causal mask, nothing after the pooled token can change it. Without one, padding is attended to. */
fv_geometry fv_text_geometry(const fv_text_side *text, const fv_tokens *tokens)
{
    const fv_text_embedding *e = &text->model.text;
    const int rows = e->causal ? pooled_token(e, tokens) + 1 : e->length;
    return (fv_geometry){.grid_width = rows, .grid_height = 1, .rows = rows, .tokens = rows};
}
