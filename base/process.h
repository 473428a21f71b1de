/* What a program can ask of its own process, and of the machine that it runs on. */
#ifndef FV_BASE_PROCESS_H
#define FV_BASE_PROCESS_H

#include "base/common.h"

/* Bytes of memory: the machine's, or the limit of the process's cgroup if that is lower. */
int64_t fv_host_memory(void);

uint64_t fv_resident_bytes(void);
/* Whether the kernel may promise more memory than it has (vm.overcommit_memory is not 2). */
bool fv_host_overcommits(void);

/* Milliseconds since the process was started, to within the kernel's tick; 0 if that is unknown. */
double fv_process_age_ms(void);

/* Raises the limit on open files as far as it goes, and returns it. */
int64_t fv_allow_open_files(void);

#endif
