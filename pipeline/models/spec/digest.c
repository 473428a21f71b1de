/* A model's identity: BLAKE2b over its settings, then over the type and hash of each 2 MiB piece of its
 * tensors.
 *
 * Users keep fingerprints beside their indexes, so what is hashed here, and its order, must never change.
 * Hash a new setting only for the models that use it, and an enum only through codes.h. */
#include "pipeline/models/spec/digest.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "pipeline/models/spec/codes.h"

enum { PIECE_BYTES = 2 << 20 };

typedef struct piece {
    const uint8_t *data;
    size_t bytes;
    fv_dtype dtype;
    uint8_t hash[FV_DIGEST_BYTES];
} piece;

/* Returns the number of pieces, and fills `pieces` unless it is null. */
static size_t cut(const fv_model *m, piece *pieces)
{
    size_t tensor_count, count = 0;
    const fv_tensor *tensors = fv_weights_used(m->weights, &tensor_count);
    tensor_count -= (size_t)m->unhashed_tensors;
    for (const fv_tensor *t = tensors; t < tensors + tensor_count; t++) {
        const size_t bytes = t->bytes;
        for (size_t at = 0; at < bytes; at += PIECE_BYTES, count++)
            if (pieces)
                pieces[count] =
                    (piece){(const uint8_t *)t->data + at, FV_MIN(bytes - at, PIECE_BYTES), t->dtype, {0}};
    }
    return count;
}

static fovea_status hash_piece(void *pieces, int index, fovea_error *err)
{
    piece *p = (piece *)pieces + index;
    if (crypto_generichash(p->hash, sizeof p->hash, p->data, p->bytes, NULL, 0) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "libsodium cannot hash the weights");
    return FOVEA_OK;
}

/* Every setting is hashed as a little-endian double, so the layout of no struct reaches the digest. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digests hash little-endian doubles");
#define HASH_NUMBERS(state, ...)                                                      \
    do {                                                                              \
        const double numbers_[] = {__VA_ARGS__};                                      \
        crypto_generichash_update(state, (const uint8_t *)numbers_, sizeof numbers_); \
    } while (0)

static void hash_settings(crypto_generichash_state *state, const fv_model *m)
{
    const fv_processor *p = &m->processor;
    HASH_NUMBERS(state, fv_resize_rule_code(p->rule), fv_filter_code(p->filter), p->width, p->height,
                 p->crop_width, p->crop_height);
    for (int c = 0; c < 3; c++)
        HASH_NUMBERS(state, p->mean[c], p->deviation[c]);
    const fv_embedding *e = &m->embedding;
    const int layers = m->layer_count - (m->info.label_count > 0);
    HASH_NUMBERS(state, m->info.patch, m->info.temporal, m->info.merge, m->info.prefix, m->depth, m->window,
                 e->side, fv_table_filter_code(e->filter), e->rope_theta, e->rope_centred,
                 fv_norm_code(e->norm.kind), e->norm.epsilon, fv_norm_code(m->final_norm.kind),
                 m->final_norm.epsilon, fv_pooling_code(m->head.pooling), m->merger_count, layers,
                 m->fake_inputs);
    for (const fv_block *b = m->blocks; b < m->blocks + m->depth; b++)
        HASH_NUMBERS(state, b->level, b->heads, fv_reach_code(b->reach));
    for (int i = 0; i < m->merger_count; i++)
        HASH_NUMBERS(state, m->mergers[i].after_block);
    for (const fv_layer *l = m->layers; l < m->layers + layers; l++)
        HASH_NUMBERS(state, l->inputs, l->outputs, fv_norm_code(l->norm.kind), l->norm.epsilon,
                     fv_activation_code(l->activation), fv_format_code(l->format));
    if (p->max_video_tokens)
        HASH_NUMBERS(state, p->max_video_tokens);
    if (fv_is_text(m))
        HASH_NUMBERS(state, m->text.length, m->text.last_id, m->text.pad_id);
}

static void combine(const fv_model *m, const piece *pieces, size_t count, uint8_t digest[FV_DIGEST_BYTES])
{
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, FV_DIGEST_BYTES);
    hash_settings(&state, m);
    for (size_t i = 0; i < count; i++) {
        HASH_NUMBERS(&state, fv_dtype_code(pieces[i].dtype));
        crypto_generichash_update(&state, pieces[i].hash, sizeof pieces[i].hash);
    }
    crypto_generichash_final(&state, digest, FV_DIGEST_BYTES);
}

fovea_status fv_model_digest(const fv_model *model, int threads, uint8_t digest[FV_DIGEST_BYTES],
                             fovea_error *err)
{
    if (sodium_init() < 0)
        return fv_fail(err, FOVEA_INTERNAL, "libsodium cannot start");
    const size_t count = cut(model, NULL);
    assert(count > 0);
    piece *pieces = calloc(count, sizeof *pieces);
    if (!pieces)
        return fv_fail_memory(err);
    cut(model, pieces);
    const fovea_status status = fv_parallel_try(threads, (int)count, hash_piece, pieces, err);
    if (status == FOVEA_OK)
        combine(model, pieces, count, digest);
    free(pieces);
    fv_weights_evict(model->weights);
    return status;
}

void fv_classifier_digest(const fv_model *model, uint8_t digest[FV_DIGEST_BYTES])
{
    const fv_slice *layer = model->layers[model->classifier.layer].slices;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, FV_DIGEST_BYTES);
    HASH_NUMBERS(&state, layer->rows, fv_dtype_code(layer->weight.dtype), fv_dtype_code(layer->bias.dtype));
    crypto_generichash_update(&state, layer->weight.data, layer->weight.bytes);
    crypto_generichash_update(&state, layer->bias.data, layer->bias.bytes);
    crypto_generichash_final(&state, digest, FV_DIGEST_BYTES);
}
