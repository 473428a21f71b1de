/* Byte-pair encoding, as the tokenizers library does it. */
#ifndef FV_PIPELINE_TEXT_BPE_H
#define FV_PIPELINE_TEXT_BPE_H

#include "pipeline/text/vocabulary.h"

#define FV_WORD_END "</w>"

/* It starts zeroed, and can be used once it is finished. */
typedef struct fv_bpe {
    fv_vocabulary pieces;
    fv_byte_buffer merges;
    bool marks_word_ends; /* a word's last piece ends in FV_WORD_END */
    bool byte_fallback;   /* a character that is no piece is spelt in the pieces <0x00> to <0xFF> */
    int32_t unknown_id;
} fv_bpe;

/* Merges are added from the most urgent to the least. */
void fv_bpe_add_merge(fv_bpe *bpe, int32_t left, int32_t right, int32_t joined);
/* Returns false if memory ran out while pieces or merges were added. */
bool fv_bpe_finish(fv_bpe *bpe);
void fv_bpe_free(fv_bpe *bpe);

/* Takes time in proportion to n log n, for a word of n characters. */
void fv_bpe_encode(const fv_bpe *bpe, fv_string word, fv_ids *ids);

#endif
