/* Reads a tokenizer from the files that transformers saves. */
#ifndef FV_PIPELINE_TEXT_LOAD_H
#define FV_PIPELINE_TEXT_LOAD_H

#include "pipeline/text/schemes.h"

/* As `open` and `close` in fv_tokenizers. */
fovea_status fv_tokenizer_open(const char *folder, const char *usual, fv_tokenizer **tokenizer,
                               fv_tokenizer_info *info, fovea_error *err);
void fv_tokenizer_close(fv_tokenizer *tokenizer);

#endif
