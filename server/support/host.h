/* Facts about this process and its machine, most of them from /proc and /sys. */
#ifndef FV_SERVER_SUPPORT_HOST_H
#define FV_SERVER_SUPPORT_HOST_H

#include "base/common.h"

/* Bytes of memory: the machine's, or the container's limit if that is lower. */
int64_t fv_host_memory(void);

uint64_t fv_resident_bytes(void);
/* Whether the kernel may promise more memory than it has (vm.overcommit_memory is not 2). */
bool fv_host_overcommits(void);

/* Milliseconds since the process was started, to within the kernel's tick; 0 if that is unknown. */
double fv_process_age_ms(void);

/* Raises the limit on open files as far as it goes, and returns it. */
int64_t fv_allow_open_files(void);

#endif
