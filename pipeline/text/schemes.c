#include "pipeline/text/schemes.h"

#include <stdlib.h>

#include "pipeline/text/unicode.h"

/* ---- CLIP: words of bytes, in BPE ---- */

static void clean_for_clip(const fv_tokenizer *t, fv_string stretch, bool first, fv_byte_buffer *out)
{
    (void)t, (void)first;
    fv_byte_buffer composed = {0};
    fv_append_nfc(&composed, stretch);
    bool after_space = false;
    for (size_t at = 0; at < composed.bytes;) {
        const int32_t code = fv_next_character(fv_contents(&composed), &at);
        const bool space = fv_class_of(code) == FV_SPACE;
        if (!space || !after_space)
            fv_append_lower_case(out, space ? ' ' : code);
        after_space = space;
    }
    out->failed |= composed.failed;
    free(composed.data);
}

/* The length of the word that the text starts with: an English ending, a run of letters, one digit, or a run
 * of anything else but spaces. */
static size_t word_bytes(fv_string text)
{
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < FV_COUNT(endings); i++)
        if (fv_starts_with(text, endings[i]))
            return strlen(endings[i]);
    size_t end = 0;
    const fv_character_class class = fv_class_of(fv_next_character(text, &end));
    for (size_t next = end; class != FV_NUMBER && end < text.bytes; end = next)
        if (fv_class_of(fv_next_character(text, &next)) != class)
            break;
    return end;
}

/* The vocabulary writes each byte as a printable character: itself in Latin-1, or the next from U+0100 on. */
static int32_t byte_character(uint8_t byte)
{
    return byte <= ' '                    ? 0x100 + byte
           : byte >= 0x7f && byte <= 0xa0 ? 0x121 + byte - 0x7f
           : byte == 0xad                 ? 0x143
                                          : byte;
}

static void encode_clip_word(const fv_tokenizer *t, fv_string word, fv_ids *ids)
{
    fv_byte_buffer printable = {0};
    for (size_t i = 0; i < word.bytes; i++)
        fv_append_character(&printable, byte_character((uint8_t)word.data[i]));
    fv_bpe_encode(&t->bpe, fv_contents(&printable), ids);
    ids->failed |= printable.failed;
    free(printable.data);
}

/* A special token that only lower case has brought about is plain text, but no word runs past its end. */
static void encode_for_clip(const fv_tokenizer *t, fv_string text, fv_ids *ids)
{
    const char *start = t->scheme->start, *end = t->scheme->end;
    for (size_t bytes, within = 0; text.bytes; text = fv_string_from(text, bytes)) {
        if (!within)
            within = fv_starts_with(text, start) ? strlen(start)
                     : fv_starts_with(text, end) ? strlen(end)
                                                 : 0;
        bytes = word_bytes((fv_string){text.data, within ? within : text.bytes});
        if (text.data[0] != ' ')
            encode_clip_word(t, (fv_string){text.data, bytes}, ids);
        within -= FV_MIN(within, bytes);
    }
}

const fv_scheme fv_clip_scheme = {
    .clean = clean_for_clip,
    .encode = encode_for_clip,
    .start = "<|startoftext|>",
    .end = "<|endoftext|>",
    .pad = "<|endoftext|>",
    .unknown = "<|endoftext|>",
};

/* ---- SigLIP: lower case without punctuation, in SentencePiece's Unigram ---- */

static bool is_ascii_punctuation(int32_t code)
{
    return code > ' ' && code < 0x7f && fv_class_of(code) == FV_OTHER_CHARACTER;
}

/* Python counts the four ASCII separators among the spaces. */
static bool is_siglip_space(int32_t code)
{
    return fv_class_of(code) == FV_SPACE || (code >= 0x1c && code <= 0x1f) || code == FV_SPACE_MARK_CODE;
}

/* SentencePiece puts a space before every text. To have one only at the very start, transformers puts the
 * unknown token's name before each stretch and drops its tokens afterwards. Their scores can tip a tie, so we
 * do too. */
static void clean_for_siglip(const fv_tokenizer *t, fv_string stretch, bool first, fv_byte_buffer *out)
{
    fv_append(out, fv_string_of(t->scheme->unknown));
    bool begun = first, space = first;
    for (size_t at = 0, next = 0; at < stretch.bytes; at = next) {
        const int32_t code = fv_next_character(stretch, &next);
        space |= begun && is_siglip_space(code);
        if (is_siglip_space(code) || is_ascii_punctuation(code))
            continue;
        if (space)
            fv_append_character(out, ' ');
        if (t->lower_case)
            fv_append_lower_case(out, fv_is_final_sigma(stretch, at, next) ? 0x3c2 : code);
        else
            fv_append_character(out, code);
        begun = true;
        space = false;
    }
}

static void encode_for_siglip(const fv_tokenizer *t, fv_string text, fv_ids *ids)
{
    fv_ids name = {0};
    fv_unigram_encode(&t->unigram, fv_string_of(t->scheme->unknown), &name);
    ids->failed |= name.failed;
    ids->skip = name.count;
    fv_unigram_encode(&t->unigram, text, ids);
    ids->skip = 0;
}

const fv_scheme fv_siglip_scheme = {
    .clean = clean_for_siglip,
    .encode = encode_for_siglip,
    .end = "</s>",
    .pad = "</s>",
    .unknown = "<unk>",
    .ends_once = true,
};

/* ---- SigLIP 2: lower case, as a single word in Gemma's BPE ---- */

static void clean_for_gemma(const fv_tokenizer *t, fv_string stretch, bool first, fv_byte_buffer *out)
{
    (void)t, (void)first;
    for (size_t at = 0; at < stretch.bytes;) {
        const int32_t code = fv_next_character(stretch, &at);
        fv_append_lower_case(out, code == ' ' ? FV_SPACE_MARK_CODE : code);
    }
}

static void encode_for_gemma(const fv_tokenizer *t, fv_string text, fv_ids *ids)
{
    fv_bpe_encode(&t->bpe, text, ids);
}

const fv_scheme fv_gemma_scheme = {
    .clean = clean_for_gemma,
    .encode = encode_for_gemma,
    .end = "<eos>",
    .pad = "<pad>",
    .unknown = "<unk>",
};
