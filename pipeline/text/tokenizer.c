/* The module's entry: from a text to the ids that a tower takes. */
#include <assert.h>
#include <stdlib.h>

#include "base/module.h"
#include "pipeline/text/load.h"
#include "pipeline/text/unicode.h"

/* A long text's first tokens do not depend on words far beyond them, so only its start is read: at first the
 * whole words within USUAL_BYTES, and if they give too few tokens, MOST_BYTES. */
enum { USUAL_BYTES = 2 << 10, MOST_BYTES = 64 << 10 };

/* Takes from the front of the text all that stands before its first added token, and that token, which is
 * null if there is none. */
static fv_string take_stretch(const fv_vocabulary *added, fv_string *text, const fv_text_piece **token)
{
    fv_string stretch = {text->data, 0};
    for (*token = NULL; stretch.bytes < text->bytes; stretch.bytes++)
        if ((*token = fv_longest_prefix(added, fv_string_from(*text, stretch.bytes))))
            break;
    *text = fv_string_from(*text, stretch.bytes + (*token ? (*token)->bytes : 0));
    return stretch;
}

static void encode_cleaned(const fv_tokenizer *t, fv_string text, fv_ids *ids)
{
    while (text.bytes) {
        const fv_text_piece *token;
        t->scheme->encode(t, take_stretch(&t->added_when_clean, &text, &token), ids);
        if (token)
            fv_push_id(ids, token->id);
    }
}

static void encode_text(const fv_tokenizer *t, fv_string text, fv_ids *ids)
{
    fv_byte_buffer cleaned = {0};
    ids->count = 0;
    for (bool first = true; text.bytes; first = false) {
        const fv_text_piece *token;
        cleaned.bytes = 0;
        t->scheme->clean(t, take_stretch(&t->added, &text, &token), first, &cleaned);
        encode_cleaned(t, fv_contents(&cleaned), ids);
        if (token)
            fv_push_id(ids, token->id);
    }
    ids->failed |= cleaned.failed;
    free(cleaned.data);
}

static fovea_status encode_start(const fv_tokenizer *t, fv_string text, fv_ids *ids, fovea_error *err)
{
    const char *space = text.bytes > USUAL_BYTES ? memrchr(text.data, ' ', USUAL_BYTES) : NULL;
    if (space)
        encode_text(t, (fv_string){text.data, (size_t)(space - text.data)}, ids);
    if (ids->count <= 2 * ids->room)
        encode_text(t,
                    (fv_string){text.data,
                                fv_valid_utf8_bytes((fv_string){text.data, FV_MIN(text.bytes, MOST_BYTES)})},
                    ids);
    if (ids->failed)
        return fv_fail_memory(err);
    if (text.bytes > MOST_BYTES && ids->count <= ids->room)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "the text has %zu bytes, and its first %d, which are all that is read, make only %zu "
                       "tokens: remove its long runs of spaces or punctuation",
                       text.bytes, MOST_BYTES, ids->count);
    return FOVEA_OK;
}

static fovea_status check_text(fv_string text, fovea_error *err)
{
    if (!text.bytes)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the text is empty: send at least one character");
    const size_t valid = fv_valid_utf8_bytes(text);
    if (valid < text.bytes)
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "the text is not UTF-8: the byte 0x%02x at offset %zu begins no character. Convert it to "
            "UTF-8, or send a picture as a picture",
            (uint8_t)text.data[valid], valid);
    return FOVEA_OK;
}

static fovea_status encode(const fv_tokenizer *t, const void *utf8, size_t bytes, int max_tokens,
                           fv_tokens *tokens, fovea_error *err)
{
    assert(max_tokens >= 3 && max_tokens <= FV_MAX_TEXT_TOKENS);
    const fv_string text = {utf8, bytes};
    FV_TRY(check_text(text, err));
    tokens->count = 0;
    if (t->start_id != FV_NO_ID)
        tokens->ids[tokens->count++] = t->start_id;
    fv_ids ids = {.first = tokens->ids + tokens->count, .room = (size_t)(max_tokens - tokens->count - 1)};
    FV_TRY(encode_start(t, text, &ids, err));

    tokens->truncated = ids.count > ids.room;
    tokens->count += (int)FV_MIN(ids.count, ids.room);
    if (!t->scheme->ends_once || !tokens->count || tokens->ids[tokens->count - 1] != t->end_id)
        tokens->ids[tokens->count++] = t->end_id;
    return FOVEA_OK;
}

static const fv_tokenizers table = {fv_tokenizer_open, fv_tokenizer_close, encode};
FV_MODULE(FV_TOKENIZERS_VERSION, &table);
