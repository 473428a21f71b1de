/* A text as a text tower takes it. */
#ifndef FV_PIPELINE_TEXT_TOKENS_H
#define FV_PIPELINE_TEXT_TOKENS_H

#include "base/common.h"

enum { FV_MAX_TEXT_TOKENS = 256 }; /* no text tower is longer */

typedef struct fv_tokens {
    int count;      /* with the tokens that mark the start and the end, and without padding */
    bool truncated; /* the text had more, which were dropped */
    int32_t ids[FV_MAX_TEXT_TOKENS];
} fv_tokens;

#endif
