/* The limits of this process's control groups, through which containers and systemd confine it. A limit on
 * any ancestor of its group counts too. Both versions of the hierarchy are read. */
#ifndef FV_BASE_CGROUP_H
#define FV_BASE_CGROUP_H

#include "base/common.h"

/* The CPU quota in whole cores, and at least 1. INT64_MAX if there is none. */
int64_t fv_cgroup_cores(void);
/* The bytes of memory beyond which the process is killed or throttled. INT64_MAX if there is no limit. */
int64_t fv_cgroup_memory(void);

#endif
