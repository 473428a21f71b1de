/* Catches wrong replies without a reference: servers with the same `numerics` must give one input the same
 * bytes every time, whatever else is in its batch. */
#ifndef FV_CLI_WITNESS_H
#define FV_CLI_WITNESS_H

#include <fovea/client.h>

typedef struct fv_witness fv_witness;

/* Null if memory ran out. Release it with free. */
fv_witness *fv_witness_create(size_t inputs);

/* Whether the reply's item equals the first that was seen for this input. From any thread. */
bool fv_witness_agrees(fv_witness *witness, size_t input, const fovea_reply *reply, const fovea_array *item);

#endif
