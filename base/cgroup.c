#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOUNT "/sys/fs/cgroup"

/* Reads one group's own limit from its folder. */
typedef int64_t limit_fn(const char *folder);

/* The first or second number in a file; 0 if it is missing, or is a word such as "max". */
static int64_t read_number(const char *folder, const char *name, bool second)
{
    char path[PATH_MAX + 128], line[64], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const bool read = fgets(line, sizeof line, file);
    fclose(file);
    if (!read)
        return 0;
    const int64_t first = strtoll(line, &rest, 10);
    return second ? strtoll(rest, NULL, 10) : first;
}

/* A quota is rounded down, because threads that use it up are all stopped for the rest of its period. */
static int64_t own_cores(const char *folder)
{
    int64_t quota = read_number(folder, "cpu.max", false), period = read_number(folder, "cpu.max", true);
    if (quota <= 0) {
        quota = read_number(folder, "cpu.cfs_quota_us", false);
        period = read_number(folder, "cpu.cfs_period_us", false);
    }
    return quota > 0 && period > 0 ? FV_MAX(quota / period, 1) : INT64_MAX;
}

static int64_t own_memory(const char *folder)
{
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < FV_COUNT(names); i++) {
        const int64_t limit = read_number(folder, names[i], false);
        if (limit > 0)
            least = FV_MIN(least, limit);
    }
    return least;
}

/* A container may see its group's whole path while only that group is mounted. The walk then passes through
 * folders that do not exist, and finds the limit at the top. */
static int64_t along_path(const char *hierarchy, const char *path, limit_fn *own_limit)
{
    char folder[PATH_MAX + 64];
    snprintf(folder, sizeof folder, MOUNT "/%s%s", hierarchy, path);
    const size_t top = strlen(MOUNT "/") + strlen(hierarchy);
    for (int64_t least = INT64_MAX;;) {
        const int64_t limit = own_limit(folder);
        least = FV_MIN(least, limit);
        char *slash = strrchr(folder + top, '/');
        if (!slash)
            return least;
        *slash = '\0';
    }
}

static bool is_listed(const char *word, char *list)
{
    for (const char *item; (item = strsep(&list, ","));) {
        if (!strcmp(item, word))
            return true;
    }
    return false;
}

/* Each line of /proc/self/cgroup is ID:CONTROLLERS:PATH. Version 2 has one hierarchy, whose line names no
 * controllers, and version 1 mounts one for each controller. */
static int64_t tightest(const char *controller, limit_fn *own_limit)
{
    char version1[PATH_MAX] = "", version2[PATH_MAX] = "";
    FILE *file = fopen("/proc/self/cgroup", "re");
    for (char line[PATH_MAX]; file && fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (path && !*controllers)
            snprintf(version2, sizeof version2, "%s", path);
        else if (path && is_listed(controller, controllers))
            snprintf(version1, sizeof version1, "%s", path);
    }
    if (file)
        fclose(file);
    const int64_t first = along_path(controller, version1, own_limit);
    const int64_t second = along_path(".", version2, own_limit);
    return FV_MIN(first, second);
}

int64_t fv_cgroup_cores(void)
{
    return tightest("cpu", own_cores);
}

int64_t fv_cgroup_memory(void)
{
    return tightest("memory", own_memory);
}
