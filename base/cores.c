#include "base/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"

/* The first or second number in a file; 0 if it is missing, or is a word such as "max". */
static long read_number(const char *folder, const char *name, bool second)
{
    char path[PATH_MAX + 32], line[64], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const bool read = fgets(line, sizeof line, file);
    fclose(file);
    if (!read)
        return 0;
    const long first = strtol(line, &rest, 10);
    return second ? strtol(rest, NULL, 10) : first;
}

/* A cgroup's quota in cores. It is rounded down, because threads that use up a quota are all stopped for the
 * rest of its period. */
static int own_quota(const char *folder)
{
    long quota = read_number(folder, "cpu.max", false), period = read_number(folder, "cpu.max", true);
    if (quota <= 0) {
        quota = read_number(folder, "cpu.cfs_quota_us", false);
        period = read_number(folder, "cpu.cfs_period_us", false);
    }
    return quota > 0 && period > 0 ? (int)FV_CLAMP(quota / period, 1, INT_MAX) : INT_MAX;
}

int fv_cgroup_cores(const char *mount, const char *path)
{
    char folder[PATH_MAX];
    const size_t root = strlen(mount);
    if (snprintf(folder, sizeof folder, "%s%s", mount, path) >= (int)sizeof folder)
        return INT_MAX;
    for (int cores = INT_MAX;;) {
        const int quota = own_quota(folder);
        cores = FV_MIN(cores, quota);
        char *slash = strrchr(folder + root, '/');
        if (!slash)
            return cores;
        *slash = 0;
    }
}

/* Each line is ID:CONTROLLERS:PATH, and version 2's has no controllers. */
static int quota_cores(void)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return INT_MAX;
    int cores = INT_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        const char *path = strchr(line, '/');
        const bool version1 = strstr(line, ":cpu,") || strstr(line, ",cpu:") || strstr(line, ":cpu:");
        if (path && (version1 || strstr(line, "::/"))) {
            const int quota = fv_cgroup_cores(version1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup", path);
            cores = FV_MIN(cores, quota);
        }
    }
    fclose(file);
    return cores;
}

int fv_usable_cores(void)
{
    cpu_set_t allowed;
    const long cores =
        sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
    const int quota = quota_cores();
    return (int)FV_CLAMP(cores, 1, quota);
}
