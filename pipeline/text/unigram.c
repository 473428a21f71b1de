#include "pipeline/text/unigram.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/text/protobuf.h"
#include "pipeline/text/unicode.h"

/* ---- The file, whose fields sentencepiece_model.proto numbers ---- */

enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum { TYPE_NORMAL = 1, TYPE_UNKNOWN = 2, TYPE_USER_DEFINED = 4 };
enum { TRAINER_MODEL_TYPE = 3, TRAINER_SPACE_AS_SUFFIX = 24, TRAINER_BYTE_FALLBACK = 35, UNIGRAM = 1 };
enum { NORMALIZER_CHARSMAP = 2, NORMALIZER_DUMMY_PREFIX = 3, NORMALIZER_ESCAPES_SPACES = 5 };

static fovea_status check_end(fv_string rest, fovea_error *err)
{
    return rest.bytes ? fv_fail(err, FOVEA_BAD_REQUEST, "not a whole SentencePiece model") : FOVEA_OK;
}

static fovea_status read_piece(fv_string message, fv_unigram *model, fovea_error *err)
{
    fv_string text = {"", 0};
    float score = 0;
    uint64_t type = TYPE_NORMAL;
    for (fv_proto_field f; fv_take_proto_field(&message, &f);) {
        if (f.number == PIECE_TEXT)
            text = f.bytes;
        else if (f.number == PIECE_SCORE && f.bytes.bytes == sizeof score)
            memcpy(&score, f.bytes.data, sizeof score);
        else if (f.number == PIECE_TYPE)
            type = f.value;
    }
    if (type == TYPE_USER_DEFINED)
        return fv_fail(err, FOVEA_UNSUPPORTED, "piece %d is user-defined; SigLIP's has none", model->count);
    if (text.bytes > FV_MAX_PIECE_BYTES || !isfinite(score))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "piece %d has %zu bytes and the score %g; expected at most %d, and a finite score",
                       model->count, text.bytes, score, FV_MAX_PIECE_BYTES);
    if (type == TYPE_UNKNOWN)
        model->unknown_id = model->count;
    if (type == TYPE_NORMAL)
        model->lowest_score = fminf(model->lowest_score, score);
    fv_vocabulary_add(type == TYPE_NORMAL ? &model->pieces : &model->reserved, text, model->count++, score);
    return check_end(message, err);
}

static fovea_status read_trainer(fv_string message, fv_unigram *model, fovea_error *err)
{
    for (fv_proto_field f; fv_take_proto_field(&message, &f);) {
        if ((f.number == TRAINER_MODEL_TYPE && f.value != UNIGRAM) ||
            (f.number == TRAINER_SPACE_AS_SUFFIX && f.value))
            return fv_fail(err, FOVEA_UNSUPPORTED, "expected a Unigram model whose spaces begin words");
        if (f.number == TRAINER_BYTE_FALLBACK)
            model->byte_fallback = f.value;
    }
    return check_end(message, err);
}

static fovea_status read_normalizer(fv_string message, fv_unigram *model, fovea_error *err)
{
    for (fv_proto_field f; fv_take_proto_field(&message, &f);) {
        if (f.number == NORMALIZER_CHARSMAP && !fv_charsmap_read(f.bytes, &model->charsmap))
            return fv_fail(err, FOVEA_BAD_REQUEST, "its precompiled_charsmap is cut short");
        if (f.number >= NORMALIZER_DUMMY_PREFIX && f.number <= NORMALIZER_ESCAPES_SPACES && !f.value)
            return fv_fail(
                err, FOVEA_UNSUPPORTED,
                "expected add_dummy_prefix, remove_extra_whitespaces and escape_whitespaces to be on");
    }
    return check_end(message, err);
}

fovea_status fv_unigram_read(fv_string file, fv_unigram *model, fovea_error *err)
{
    bool has_normalizer = false; /* it follows the pieces, so a file that was cut between two lacks it */
    model->unknown_id = FV_NO_ID;
    for (fv_proto_field f; fv_take_proto_field(&file, &f);) {
        has_normalizer |= f.number == MODEL_NORMALIZER;
        if (f.number == MODEL_PIECE)
            FV_TRY(read_piece(f.bytes, model, err));
        else if (f.number == MODEL_TRAINER)
            FV_TRY(read_trainer(f.bytes, model, err));
        else if (f.number == MODEL_NORMALIZER)
            FV_TRY(read_normalizer(f.bytes, model, err));
    }
    FV_TRY(check_end(file, err));
    if (!has_normalizer || model->unknown_id == FV_NO_ID)
        return fv_fail(err, FOVEA_BAD_REQUEST, "not a whole SentencePiece model: it has no %s",
                       has_normalizer ? "piece for what is unknown" : "normalizer");
    return fv_vocabulary_finish(&model->pieces) && fv_vocabulary_finish(&model->reserved)
               ? FOVEA_OK
               : fv_fail_memory(err);
}

void fv_unigram_free(fv_unigram *model)
{
    fv_vocabulary_free(&model->pieces);
    fv_vocabulary_free(&model->reserved);
}

/* ---- Viterbi's search ---- */

static const float UNKNOWN_PENALTY = 10;

/* The best way to reach a place in the text, by its last piece. The place is not yet reached if that has no
 * bytes. Scores are summed as floats, because ties must fall as they do in SentencePiece. */
typedef struct path {
    float score;
    int32_t id;
    uint32_t bytes;
} path;

static void extend(path *from, int32_t id, uint32_t bytes, float score)
{
    const path longer = {from->score + score, id, bytes};
    if (!from[bytes].bytes || longer.score > from[bytes].score)
        from[bytes] = longer;
}

static void search(const fv_unigram *model, fv_string text, path *paths)
{
    for (size_t at = 0, next = 0; at < text.bytes; at = next) {
        fv_next_character(text, &next);
        bool known = false;
        fv_prefixes prefixes = fv_prefixes_of(&model->pieces, fv_string_from(text, at));
        for (const fv_text_piece *piece; (piece = fv_next_prefix(&prefixes));) {
            extend(&paths[at], piece->id, piece->bytes, piece->score);
            known |= piece->bytes == next - at;
        }
        if (!known)
            extend(&paths[at], model->unknown_id, (uint32_t)(next - at),
                   model->lowest_score - UNKNOWN_PENALTY);
    }
}

/* Moves each piece of the best path from the place where it ends to the place where it begins. */
static void reverse(path *paths, size_t end)
{
    for (path piece = paths[end]; end > 0;) {
        end -= piece.bytes;
        const path before = paths[end];
        paths[end] = piece;
        piece = before;
    }
}

/* Without byte fallback, a run of unknown characters is one token. */
static void push_path(const fv_unigram *model, fv_string text, const path *paths, fv_ids *ids)
{
    bool after_unknown = false;
    for (size_t at = 0; at < text.bytes; at += paths[at].bytes) {
        const bool unknown = paths[at].id == model->unknown_id;
        for (size_t i = 0; unknown && model->byte_fallback && i < paths[at].bytes; i++)
            fv_push_id(ids, fv_find_byte(&model->reserved, text.data[at + i], model->unknown_id));
        if (!unknown || (!model->byte_fallback && !after_unknown))
            fv_push_id(ids, paths[at].id);
        after_unknown = unknown;
    }
}

void fv_unigram_encode(const fv_unigram *model, fv_string text, fv_ids *ids)
{
    fv_byte_buffer normalized = {0};
    fv_charsmap_normalize(&model->charsmap, text, &normalized);
    path *paths = calloc(normalized.bytes + 1, sizeof *paths);
    if (paths) {
        search(model, fv_contents(&normalized), paths);
        reverse(paths, normalized.bytes);
        push_path(model, fv_contents(&normalized), paths, ids);
    }
    ids->failed |= !paths || normalized.failed;
    free(paths);
    free(normalized.data);
}
