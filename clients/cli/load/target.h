/* Chooses a load test's transport by the server's address, and checks that it can do what the flags ask. */
#ifndef FV_CLI_TARGET_H
#define FV_CLI_TARGET_H

#include "clients/cli/load/transport.h"
#include "clients/cli/request/request_flags.h"

/* Given target->options, reads its key from `key_file`, which may be null. The caller frees that key, even
 * after a failure. */
fovea_status fv_load_target_prepare(fv_load_target *target, const char *key_file,
                                    const fv_request_flags *request, const fv_load_transport **transport,
                                    fovea_error *err);

#endif
