/* The table of the module "tokenizers", which has CLIP's, SigLIP's and SigLIP 2's. */
#ifndef FV_PIPELINE_TEXT_MODULE_H
#define FV_PIPELINE_TEXT_MODULE_H

#include "base/error.h"
#include "pipeline/text/tokens.h"

enum { FV_TOKENIZERS_VERSION = 1, FV_TOKENIZER_HASH_BYTES = 32 };

/* It is read-only once open, so any thread may use it. */
typedef struct fv_tokenizer fv_tokenizer;

typedef struct fv_tokenizer_info {
    int32_t largest_id, end_id, pad_id;
    uint8_t hash[FV_TOKENIZER_HASH_BYTES]; /* of the files that it was read from */
} fv_tokenizer_info;

typedef struct fv_tokenizers {
    /* `usual` is transformers' name for the tokenizer's class, for a folder that names none. The status is
     * FOVEA_UNSUPPORTED if the files are absent, or describe another kind of tokenizer. */
    fovea_status (*open)(const char *folder, const char *usual, fv_tokenizer **tokenizer,
                         fv_tokenizer_info *info, fovea_error *err);
    void (*close)(fv_tokenizer *tokenizer);
    /* `max_tokens` counts the tokens that mark the start and the end, and is at least 3. */
    fovea_status (*encode)(const fv_tokenizer *tokenizer, const void *utf8, size_t bytes, int max_tokens,
                           fv_tokens *tokens, fovea_error *err);
} fv_tokenizers;

#endif
