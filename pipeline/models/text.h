/* A checkpoint's text side: its tokenizer, and its text tower as an fv_model of its own.
 *
 * The text tower has its own weights and digest, so opening it changes nothing about the vision tower. It
 * runs through run/tower.h as that does, in batches of its own, and gives only pooled vectors. Once open, a
 * text side is read-only, so any thread may use it. */
#ifndef FV_PIPELINE_MODELS_TEXT_H
#define FV_PIPELINE_MODELS_TEXT_H

#include "pipeline/models/spec/digest.h"
#include "pipeline/models/spec/geometry.h"
#include "pipeline/text/tokens.h"

typedef struct fv_text_side fv_text_side;

/* Opens the text side of the checkpoint that `vision` was read from, which fovea_pull_text has fetched. The
 * status is FOVEA_UNSUPPORTED if the family or the checkpoint has none that fovea can run, and the message
 * then suits a client who sent text. Other threads may use `vision` meanwhile. */
fovea_status fv_text_open(const fv_model *vision, fv_text_side **text, fovea_error *err);
void fv_text_close(fv_text_side *text);

const fv_text_info *fv_text_describe(const fv_text_side *text);
/* For fv_tower_load and fv_model_describe. Its `dim` is the vision tower's. */
const fv_model *fv_text_model(const fv_text_side *text);
/* As fv_model_digest, for the text tower and its tokenizer. */
fovea_status fv_text_digest(const fv_text_side *text, int threads, uint8_t digest[FV_DIGEST_BYTES],
                            fovea_error *err);

/* Refuses an empty text, and one that is not UTF-8. A phrase takes microseconds. Apart from that check of the
 * encoding, no text takes more than about 100 ms or 16 MB. */
fovea_status fv_text_tokenize(const fv_text_side *text, const void *utf8, size_t bytes, fv_tokens *tokens,
                              fovea_error *err);

/* A text is one segment, whose cost is its `rows`. They form a grid of `rows` by 1, and it has no pixels. */
fv_geometry fv_text_geometry(const fv_text_side *text, const fv_tokens *tokens);

#endif
