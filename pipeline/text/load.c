/* As in transformers, the class that tokenizer_config.json names decides the scheme. The other files give
 * only pieces, merges and added tokens, whatever steps tokenizer.json describes. */
#include "pipeline/text/load.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/checkpoint/layout.h"
#include "pipeline/checkpoint/section.h"

enum { MAX_FILE_BYTES = 128 << 20, MAX_ID = 1 << 24 };

/* The first error sticks in `err`, as it does for a section. */
typedef struct loading {
    const char *folder;
    fv_tokenizer *tokenizer;
    fv_tokenizer_info *info;
    fv_section config, whole; /* tokenizer_config.json and tokenizer.json; either may be empty */
    fv_section pieces;        /* of BPE: from a piece to its id */
    crypto_generichash_state hash;
    fovea_error *err;
} loading;

/* ---- Files ---- */

static bool is_sound(const loading *l)
{
    return l->err->status == FOVEA_OK;
}

static void name_file(const loading *l, const char *file)
{
    fv_error_set(l->err, l->err->status, "%s: %s", file, l->err->message);
}

static void check_memory(const loading *l, bool enough)
{
    if (!enough && is_sound(l))
        (void)fv_fail_memory(l->err);
}

static bool read_file(loading *l, const char *file, fv_byte_buffer *content)
{
    if (!is_sound(l))
        return false;
    char path[PATH_MAX + NAME_MAX], block[1 << 14];
    (void)snprintf(path, sizeof path, "%s/%s", l->folder, file);
    FILE *stream = fopen(path, "rbe");
    for (size_t got;
         stream && content->bytes <= MAX_FILE_BYTES && (got = fread(block, 1, sizeof block, stream));)
        fv_append(content, (fv_string){block, got});
    if (!stream && errno == ENOENT)
        fv_error_set(l->err, FOVEA_UNSUPPORTED, "its tokenizer's %s is missing", file);
    else if (!stream || ferror(stream))
        fv_error_set(l->err, FOVEA_BAD_REQUEST, "%s: %m", file);
    else if (content->bytes > MAX_FILE_BYTES)
        fv_error_set(l->err, FOVEA_BAD_REQUEST, "%s has over %d bytes", file, MAX_FILE_BYTES);
    if (stream)
        (void)fclose(stream);
    check_memory(l, !content->failed);
    crypto_generichash_update(&l->hash, (const uint8_t *)fv_contents(content).data, content->bytes);
    return is_sound(l);
}

/* The caller releases the section's object. */
static fv_section read_json(loading *l, const char *file, size_t flags)
{
    fv_section section = {.file = file, .err = l->err};
    fv_byte_buffer content = {0};
    json_error_t syntax;
    if (read_file(l, file, &content) &&
        !(section.object = json_loadb(fv_contents(&content).data, content.bytes, flags, &syntax)))
        fv_error_set(l->err, FOVEA_BAD_REQUEST, "%s: not JSON at line %d: %s", file, syntax.line,
                     syntax.text);
    free(content.data);
    return section;
}

static fv_string string_of(const json_t *value)
{
    return fv_string_of(json_is_string(value) ? json_string_value(value) : "");
}

static void add_piece(loading *l, const char *file, fv_vocabulary *to, fv_string text, json_int_t id)
{
    if (!is_sound(l))
        return;
    if (id < 0 || id >= MAX_ID || text.bytes > FV_MAX_PIECE_BYTES) {
        fv_error_set(
            l->err, FOVEA_BAD_REQUEST,
            "%s: the piece \"%.*s\" has %zu bytes and the id %lld; expected at most %d bytes, and an id "
            "from 0 to %d",
            file, (int)FV_MIN(text.bytes, 40), text.data, text.bytes, id, FV_MAX_PIECE_BYTES, MAX_ID - 1);
        return;
    }
    l->info->largest_id = FV_MAX(l->info->largest_id, (int32_t)id);
    fv_vocabulary_add(to, text, (int32_t)id, 0);
}

static json_int_t id_of(const json_t *value)
{
    return json_is_integer(value) ? json_integer_value(value) : FV_NO_ID;
}

/* ---- Pieces and merges ---- */

static void add_pieces(loading *l)
{
    const char *text;
    json_t *id;
    json_object_foreach(l->pieces.object, text, id)
        add_piece(l, l->pieces.file, &l->tokenizer->bpe.pieces, fv_string_of(text), id_of(id));
}

/* The JSON's own hash table is three times as fast for this as the sorted pieces are. */
static int32_t find_joined(const loading *l, fv_string left, fv_string right)
{
    char joined[FV_MAX_PIECE_BYTES + 1];
    if (left.bytes + right.bytes >= sizeof joined)
        return FV_NO_ID;
    *(char *)mempcpy(mempcpy(joined, left.data, left.bytes), right.data, right.bytes) = '\0';
    return (int32_t)id_of(json_object_get(l->pieces.object, joined));
}

static void add_merge(loading *l, const char *file, fv_string left, fv_string right)
{
    const fv_string nothing = fv_string_of("");
    const int32_t first = find_joined(l, left, nothing), second = find_joined(l, right, nothing),
                  joined = find_joined(l, left, right);
    if (first == FV_NO_ID || second == FV_NO_ID || joined == FV_NO_ID)
        fv_error_set(l->err, FOVEA_BAD_REQUEST,
                     "%s: a merge joins \"%.*s\" and \"%.*s\"; expected two pieces that make a third", file,
                     (int)FV_MIN(left.bytes, 40), left.data, (int)FV_MIN(right.bytes, 40), right.data);
    else
        fv_bpe_add_merge(&l->tokenizer->bpe, first, second, joined);
}

/* Takes what stands before `separator` from the front of the text, or all of it. */
static fv_string take_until(fv_string *text, char separator)
{
    const char *found = memchr(text->data, separator, text->bytes);
    const fv_string front = {text->data, found ? (size_t)(found - text->data) : text->bytes};
    *text = fv_string_from(*text, front.bytes + (found != NULL));
    return front;
}

static void add_merge_line(loading *l, const char *file, fv_string line)
{
    const fv_string left = take_until(&line, ' ');
    add_merge(l, file, left, take_until(&line, '\r'));
}

static void read_whole_bpe(loading *l)
{
    l->whole = read_json(l, FV_TOKENIZER_FILE, 0);
    const fv_section model = fv_section_child(&l->whole, "model");
    l->pieces = fv_section_child(&model, "vocab");
    json_incref(l->pieces.object);
    const json_t *merges = fv_section_get(&model, "merges");
    if (!json_is_array(merges))
        fv_section_reject(&model, "merges", FOVEA_BAD_REQUEST, "a list");
    add_pieces(l);
    for (size_t i = 0; i < json_array_size(merges) && is_sound(l); i++) {
        const json_t *merge = json_array_get(merges, i);
        if (json_is_array(merge))
            add_merge(l, FV_TOKENIZER_FILE, string_of(json_array_get(merge, 0)),
                      string_of(json_array_get(merge, 1)));
        else
            add_merge_line(l, FV_TOKENIZER_FILE, string_of(merge));
    }
}

/* CLIP's tokenizer was saved like this before tokenizer.json existed. */
static void read_split_bpe(loading *l)
{
    l->pieces = read_json(l, FV_VOCABULARY_FILE, 0);
    add_pieces(l);
    fv_byte_buffer content = {0};
    read_file(l, FV_MERGES_FILE, &content);
    for (fv_string rest = fv_contents(&content); rest.bytes && is_sound(l);) {
        const fv_string line = take_until(&rest, '\n');
        if (line.bytes && !fv_starts_with(line, "#version"))
            add_merge_line(l, FV_MERGES_FILE, line);
    }
    free(content.data);
}

static void read_bpe(loading *l)
{
    fv_bpe *bpe = &l->tokenizer->bpe;
    const bool clip = l->tokenizer->scheme == &fv_clip_scheme;
    bpe->marks_word_ends = clip;
    bpe->byte_fallback = !clip;
    if (clip && !fv_file_exists(l->folder, FV_TOKENIZER_FILE) &&
        fv_file_exists(l->folder, FV_VOCABULARY_FILE))
        read_split_bpe(l);
    else
        read_whole_bpe(l);
    check_memory(l, fv_bpe_finish(bpe));
}

static void read_unigram(loading *l)
{
    fv_tokenizer *t = l->tokenizer;
    t->lower_case = fv_section_bool(&l->config, "do_lower_case", true);
    if (read_file(l, FV_SENTENCEPIECE_FILE, &t->file) &&
        fv_unigram_read(fv_contents(&t->file), &t->unigram, l->err) != FOVEA_OK)
        name_file(l, FV_SENTENCEPIECE_FILE);
    l->info->largest_id = t->unigram.count - 1;
}

/* ---- Added and special tokens ---- */

/* Whether a token swallows the spaces beside it matters only to Gemma, since the others drop them anyway. */
static void add_token(loading *l, const fv_section *token, json_int_t id)
{
    fv_tokenizer *t = l->tokenizer;
    fv_section_forbid(token, "single_word");
    if (t->scheme == &fv_gemma_scheme) {
        fv_section_forbid(token, "lstrip");
        fv_section_forbid(token, "rstrip");
    }
    const fv_string text = fv_string_of(fv_section_string(token, "content", ""));
    if (t->scheme == &fv_siglip_scheme || !fv_section_bool(token, "normalized", false)) {
        add_piece(l, token->file, &t->added, text, id);
        return;
    }
    fv_byte_buffer cleaned = {0};
    t->scheme->clean(t, text, false, &cleaned);
    add_piece(l, token->file, &t->added_when_clean, fv_contents(&cleaned), id);
    check_memory(l, !cleaned.failed);
    free(cleaned.data);
}

/* Notes each token's id in `ids`, under its text. */
static void read_added_tokens(loading *l, json_t *ids)
{
    json_t *listed = fv_section_get(&l->whole, "added_tokens"), *token;
    json_t *numbered = fv_section_child(&l->config, "added_tokens_decoder").object;
    const char *number;
    size_t i;
    json_object_foreach(numbered, number, token)
    {
        const json_int_t id = strtoll(number, NULL, 10);
        add_token(l, &(fv_section){token, l->config.file, "added_tokens_decoder.", l->err}, id);
        check_memory(l, !json_object_set_new(ids, string_of(json_object_get(token, "content")).data,
                                             json_integer(id)));
    }
    json_array_foreach(listed, i, token)
    {
        const char *text = string_of(json_object_get(token, "content")).data;
        if (json_object_get(ids, text))
            continue;
        const json_int_t id = id_of(json_object_get(token, "id"));
        add_token(l, &(fv_section){token, l->whole.file, "added_tokens.", l->err}, id);
        check_memory(l, !json_object_set_new(ids, text, json_integer(id)));
    }
}

/* The setting is the token's text, or an object that describes it as an added token. It becomes one if it is
 * not among `added`. */
static int32_t read_special_token(loading *l, json_t *added, const char *key, const char *usual)
{
    fv_tokenizer *t = l->tokenizer;
    const bool described = json_is_object(fv_section_get(&l->config, key));
    const fv_section token = described ? fv_section_child(&l->config, key) : l->config;
    const char *text = fv_section_string(&token, described ? "content" : key, usual);
    if (!is_sound(l) || json_object_get(added, text))
        return (int32_t)id_of(json_object_get(added, text));
    const int32_t id = fv_vocabulary_find(
        t->scheme == &fv_siglip_scheme ? &t->unigram.reserved : &t->bpe.pieces, fv_string_of(text));
    if (id == FV_NO_ID)
        fv_error_set(l->err, FOVEA_BAD_REQUEST, "the tokenizer's %s, \"%.40s\", is not in its vocabulary",
                     key, text);
    else if (described)
        add_token(l, &token, id);
    else
        add_piece(l, l->config.file, &t->added, fv_string_of(text), id);
    check_memory(l, !json_object_set_new(added, text, json_integer(id)));
    return id;
}

static void read_tokens(loading *l)
{
    fv_tokenizer *t = l->tokenizer;
    json_t *added = json_object();
    read_added_tokens(l, added);
    t->start_id = t->scheme->start ? read_special_token(l, added, "bos_token", t->scheme->start) : FV_NO_ID;
    t->end_id = l->info->end_id = read_special_token(l, added, "eos_token", t->scheme->end);
    t->bpe.unknown_id = read_special_token(l, added, "unk_token", t->scheme->unknown);
    l->info->pad_id = read_special_token(l, added, "pad_token", t->scheme->pad);
    json_decref(added);
    check_memory(l, fv_vocabulary_finish(&t->added) && fv_vocabulary_finish(&t->added_when_clean));
}

/* ---- The whole ---- */

static const fv_scheme *find_scheme(const loading *l, const char *usual)
{
    static const struct {
        const char *class;
        const fv_scheme *scheme;
    } known[] = {
        {"CLIPTokenizer", &fv_clip_scheme},
        {"SiglipTokenizer", &fv_siglip_scheme},
        {"Siglip2Tokenizer", &fv_gemma_scheme},
        {"GemmaTokenizer", &fv_gemma_scheme},
    };
    const char *class = fv_section_string(&l->config, "tokenizer_class", usual);
    for (size_t i = 0; i < FV_COUNT(known); i++) {
        const char *rest =
            class + (fv_starts_with(fv_string_of(class), known[i].class) ? strlen(known[i].class) : 0);
        if (rest != class && (!*rest || strcmp(rest, "Fast") == 0))
            return known[i].scheme;
    }
    fv_section_reject(&l->config, "tokenizer_class", FOVEA_UNSUPPORTED,
                      "CLIPTokenizer, SiglipTokenizer, Siglip2Tokenizer or GemmaTokenizer");
    return NULL;
}

static void require_right(const loading *l, const char *key)
{
    if (strcmp(fv_section_string(&l->config, key, "right"), "right") != 0)
        fv_section_reject(&l->config, key, FOVEA_UNSUPPORTED, "right");
}

/* Gemma's own tokenizer marks the start of a text, and SigLIP 2's marks only the end. */
static void check_gemma_marks(const loading *l)
{
    const fv_section processor = fv_section_child(&l->whole, "post_processor");
    const json_t *parts = fv_section_get(&processor, "single");
    if (json_array_size(parts) != 2 || !json_object_get(json_array_get(parts, 0), "Sequence"))
        fv_section_reject(&processor, "single", FOVEA_UNSUPPORTED, "the text and then its end token");
}

static void load(loading *l, const char *usual)
{
    /* Its model_max_length may be an integer of 31 digits. */
    if (fv_file_exists(l->folder, FV_TOKENIZER_CONFIG_FILE))
        l->config = read_json(l, FV_TOKENIZER_CONFIG_FILE, JSON_DECODE_INT_AS_REAL);
    require_right(l, "padding_side");
    require_right(l, "truncation_side");
    fv_section_forbid(&l->config, "split_special_tokens");
    const fv_scheme *scheme = l->tokenizer->scheme = find_scheme(l, usual);
    if (!scheme)
        return;
    if (scheme == &fv_siglip_scheme)
        read_unigram(l);
    else
        read_bpe(l);
    if (scheme == &fv_gemma_scheme)
        check_gemma_marks(l);
    read_tokens(l);
}

fovea_status fv_tokenizer_open(const char *folder, const char *usual, fv_tokenizer **tokenizer,
                               fv_tokenizer_info *info, fovea_error *err)
{
    fovea_error first = {0};
    loading l = {.folder = folder,
                 .tokenizer = calloc(1, sizeof *l.tokenizer),
                 .info = info,
                 .config = {.file = FV_TOKENIZER_CONFIG_FILE, .err = &first},
                 .err = &first};
    if (!l.tokenizer)
        return fv_fail_memory(err);
    *info = (fv_tokenizer_info){0};
    crypto_generichash_init(&l.hash, NULL, 0, sizeof info->hash);
    load(&l, usual);
    crypto_generichash_final(&l.hash, info->hash, sizeof info->hash);
    json_decref(l.config.object);
    json_decref(l.whole.object);
    json_decref(l.pieces.object);
    malloc_trim(0); /* SigLIP 2's JSON took two million small blocks */
    if (first.status != FOVEA_OK) {
        fv_tokenizer_close(l.tokenizer);
        return fv_fail(err, first.status, "%s", first.message);
    }
    *tokenizer = l.tokenizer;
    return FOVEA_OK;
}

void fv_tokenizer_close(fv_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    fv_vocabulary_free(&tokenizer->added);
    fv_vocabulary_free(&tokenizer->added_when_clean);
    fv_bpe_free(&tokenizer->bpe);
    fv_unigram_free(&tokenizer->unigram);
    free(tokenizer->file.data);
    free(tokenizer);
}
