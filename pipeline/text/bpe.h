/* Byte-pair encoding, as the tokenizers library does it. */
#ifndef FV_PIPELINE_TEXT_BPE_H
#define FV_PIPELINE_TEXT_BPE_H

#include "base/error.h"
#include "pipeline/text/vocabulary.h"

/* It starts zeroed. Its pieces are added and finished first, and then its merges. */
typedef struct fv_bpe {
    fv_vocabulary pieces;
    fv_buffer merges;
    const char *suffix; /* of a word's last piece: "</w>", or "" */
    bool byte_fallback; /* a character that is no piece is spelt in the pieces <0x00> to <0xFF> */
    int32_t unknown_id;
} fv_bpe;

/* Merges are added from the most urgent to the least. */
fovea_status fv_bpe_add_merge(fv_bpe *bpe, fv_string left, fv_string right, fovea_error *err);
/* Returns false if memory ran out while merges were added. */
bool fv_bpe_finish(fv_bpe *bpe);
void fv_bpe_free(fv_bpe *bpe);

/* Takes time in proportion to n log n, for a word of n characters. */
void fv_bpe_encode(const fv_bpe *bpe, fv_string word, fv_ids *ids);

#endif
