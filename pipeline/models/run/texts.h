/* Turns a batch of texts into what the forward pass starts from.
 *
 * Tokens are looked up on the host, in the checkpoint's mapping. A text needs only a few rows of a table that
 * may be larger than all the layers together, so the table is never converted or uploaded. */
#ifndef FV_PIPELINE_MODELS_RUN_TEXTS_H
#define FV_PIPELINE_MODELS_RUN_TEXTS_H

#include "pipeline/models/run/forward.h"
#include "pipeline/models/run/segment.h"

typedef struct fv_token_embedder fv_token_embedder;

/* Returns null if memory runs out. */
fv_token_embedder *fv_token_embedder_create(const fv_model *m, fv_dtype activations);
void fv_token_embedder_destroy(fv_token_embedder *embedder);

/* A batch's upload has three arrays: every row's embedding, every window's slots, and each text's last row.
 */
size_t fv_text_staging_size(const fv_model *m, const fv_geometry *geometry);
void fv_texts_stage(fv_token_embedder *embedder, fv_segment *segments, int count, fv_staging *staging);

/* Queues the copy of the embeddings into the residual stream. */
void fv_texts_write(const fv_pass *p, const fv_segment *segments);

#endif
