/* The body of a successful reply to POST /v1/embeddings. Any thread may write one. */
#ifndef FV_SERVER_HTTP_VECTORS_H
#define FV_SERVER_HTTP_VECTORS_H

#include "server/core/transport.h"
#include "server/http/body.h"

/* How many times the size of its arrays a reply in this encoding may take. */
unsigned fv_encoding_growth(fv_api_encoding encoding);

/* Every item must have succeeded. The text is from malloc, and null if memory ran out. */
fv_text fv_write_vectors(const fv_body *body, const fv_job_outcome *outcome);

#endif
