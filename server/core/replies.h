/* The headers of replies, as strings from malloc, or null if memory ran out. `id` is the request's, or null.
 */
#ifndef FV_SERVER_CORE_REPLIES_H
#define FV_SERVER_CORE_REPLIES_H

#include "server/core/requests.h"

char *fv_reply_error(const fv_front *front, json_t *id, const fovea_error *error);
char *fv_reply_cancel(json_t *id, size_t matched);
char *fv_reply_info(const fv_front *front, json_t *id);
/* The final answer to a plan, or to a request that has been encoded. */
char *fv_reply_job(const fv_task *task);
/* Announces the next `rows` of an item. */
char *fv_reply_part(const fv_task *task, size_t item, int64_t rows);

#endif
