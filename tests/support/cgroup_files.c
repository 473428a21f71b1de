/* For LD_PRELOAD. It shows a program the cgroups that a test has described: /proc/self/cgroup and what lies
 * under /sys/fs/cgroup are read from below the folder that CGROUP_FILES names. Nothing is enforced. */
#include <dlfcn.h>
#include <fovea/error.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FOVEA_API FILE *fopen(const char *restrict path, const char *restrict mode)
{
    const __typeof__(&fopen) usual = (__typeof__(&fopen))dlsym(RTLD_NEXT, "fopen");
    if (strcmp(path, "/proc/self/cgroup") != 0 && strstr(path, "/sys/fs/cgroup/") != path)
        return usual(path, mode);
    char moved[2 * PATH_MAX];
    snprintf(moved, sizeof moved, "%s%s", getenv("CGROUP_FILES"), path);
    return usual(moved, mode);
}
