/* Catches wrong replies without a reference: servers with the same `numerics` must give one input the same
 * bytes every time, whatever else is in its batch. */
#ifndef FV_CLI_REPLY_CHECKER_H
#define FV_CLI_REPLY_CHECKER_H

#include <fovea/client.h>

typedef struct fv_reply_checker fv_reply_checker;

/* Null if memory ran out. Release it with free. */
fv_reply_checker *fv_reply_checker_create(size_t inputs);

/* Whether the reply's item equals the first that was seen for this input. Any thread may call it. */
bool fv_reply_checker_agrees(fv_reply_checker *checker, size_t input, const fovea_reply *reply,
                             const fovea_array *item);

#endif
