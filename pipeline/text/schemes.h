/* A tokenizer as data, and the three schemes by which transformers' classes turn a text into ids. */
#ifndef FV_PIPELINE_TEXT_SCHEMES_H
#define FV_PIPELINE_TEXT_SCHEMES_H

#include "pipeline/text/bpe.h"
#include "pipeline/text/module.h"
#include "pipeline/text/unigram.h"

/* A text is cut at its added tokens. Each stretch between them is cleaned, cut at the added tokens that are
 * matched in cleaned text, and encoded. */
typedef struct fv_scheme {
    /* `first` tells whether the stretch begins the text. */
    void (*clean)(const fv_tokenizer *t, fv_string stretch, bool first, fv_byte_buffer *out);
    void (*encode)(const fv_tokenizer *t, fv_string cleaned, fv_ids *ids);
    const char *start, *end, *pad, *unknown; /* the usual special tokens; `start` may be null */
    bool ends_once; /* a text that spells out the end token last gets no second one */
} fv_scheme;

extern const fv_scheme fv_clip_scheme, fv_siglip_scheme, fv_gemma_scheme;

struct fv_tokenizer {
    const fv_scheme *scheme;
    fv_vocabulary added, added_when_clean;
    int32_t start_id, end_id; /* the first may be FV_NO_ID */

    fv_bpe bpe; /* CLIP's and Gemma's */

    /* SigLIP's. */
    fv_unigram unigram;
    fv_byte_buffer file; /* into which `unigram` points */
    bool lower_case;
};

#endif
