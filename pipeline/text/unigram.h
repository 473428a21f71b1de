/* SentencePiece's Unigram model: its file, and the most probable way to cut a text into its pieces. */
#ifndef FV_PIPELINE_TEXT_UNIGRAM_H
#define FV_PIPELINE_TEXT_UNIGRAM_H

#include "base/error.h"
#include "pipeline/text/charsmap.h"
#include "pipeline/text/vocabulary.h"

typedef struct fv_unigram {
    fv_vocabulary pieces;   /* those that a text is cut into */
    fv_vocabulary reserved; /* the others: "</s>", "<unk>", "<0x00>" */
    int32_t count, unknown_id;
    float lowest_score;
    bool byte_fallback;
    fv_charsmap charsmap;
} fv_unigram;

/* The model must start zeroed, and be freed even after a failure. It keeps pointers into `file`. */
fovea_status fv_unigram_read(fv_string file, fv_unigram *model, fovea_error *err);
void fv_unigram_free(fv_unigram *model);

void fv_unigram_encode(const fv_unigram *model, fv_string text, fv_ids *ids);

#endif
