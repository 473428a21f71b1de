#ifndef FV_BASE_CORES_H
#define FV_BASE_CORES_H

/* The cores that this process may keep busy, given its affinity mask and its cgroups' CPU quotas. */
int fv_usable_cores(void);

#endif
