/* Decodes what a server sends. None of it is trusted to be consistent. */
#ifndef FV_CLIENTS_C_ANSWER_H
#define FV_CLIENTS_C_ANSWER_H

#include "clients/c/exchange.h"

/* These fill the exchange's `reply` from its header and frames. An answer that breaks the protocol is marked
 * `malformed`. A good part also adds its rows to `whole->rows_received`. */
void fv_decode_answer(fv_exchange *exchange);
void fv_decode_part(fv_exchange *part, fv_exchange *whole);

/* Decodes the answer to `info`. The strings belong to `header`, and `json` is left null. */
fovea_status fv_decode_info(const json_t *header, fovea_server_info *info, fovea_error *err);

#endif
