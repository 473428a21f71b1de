/* A model's identity, from which fingerprints are made. */
#ifndef FV_PIPELINE_MODELS_SPEC_DIGEST_H
#define FV_PIPELINE_MODELS_SPEC_DIGEST_H

#include "pipeline/models/spec/info.h"

enum { FV_DIGEST_BYTES = 32 };

/* Hashes the tower's weights and every setting that shapes its results, other than the bounds on pixels. The
 * digest does not depend on the path, the sharding or whatever else the checkpoint holds. Every weight is
 * read. */
fovea_status fv_model_digest(const fv_model *model, int threads, uint8_t digest[FV_DIGEST_BYTES],
                             fovea_error *err);

/* Hashes the classifier, which that digest leaves out. It follows fv_model_digest, which starts libsodium. */
void fv_classifier_digest(const fv_model *model, uint8_t digest[FV_DIGEST_BYTES]);

#endif
