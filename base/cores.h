#ifndef FV_BASE_CORES_H
#define FV_BASE_CORES_H

/* The cores that this process may keep busy, given its affinity mask and its cgroups' CPU quotas. */
int fv_usable_cores(void);

/* The tightest quota, in whole cores and at least 1, on the cgroup `path` or its ancestors in the hierarchy
 * (version 1 or 2) that is mounted at `mount`. INT_MAX if there is none. */
int fv_cgroup_cores(const char *mount, const char *path);

#endif
