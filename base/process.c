#include "base/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/cgroup.h"

static bool read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const bool read = fgets(line, size, file) != NULL;
    fclose(file);
    return read;
}

int64_t fv_host_memory(void)
{
    const int64_t machine = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const int64_t limit = fv_cgroup_memory();
    return FV_MIN(machine, limit);
}

uint64_t fv_resident_bytes(void)
{
    char line[128];
    const char *second = read_line("/proc/self/statm", line, sizeof line) ? strchr(line, ' ') : NULL;
    return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

bool fv_host_overcommits(void)
{
    char mode[8];
    return !read_line("/proc/sys/vm/overcommit_memory", mode, sizeof mode) || mode[0] != '2';
}

double fv_process_age_ms(void)
{
    enum { NAME_FIELD = 2, START_FIELD = 22 };
    char line[1024];
    const char *at = read_line("/proc/self/stat", line, sizeof line) ? strrchr(line, ')') : NULL;
    for (int field = NAME_FIELD; at && field < START_FIELD; field++)
        at = strchr(at + 1, ' ');
    const double started = at ? strtod(at, NULL) / (double)sysconf(_SC_CLK_TCK) : 0;
    struct timespec now;
    if (started == 0 || clock_gettime(CLOCK_BOOTTIME, &now) != 0)
        return 0;
    return ((double)now.tv_sec + (double)now.tv_nsec * 1e-9 - started) * 1e3;
}

int64_t fv_allow_open_files(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    const struct rlimit raised = {files.rlim_max, files.rlim_max};
    const rlim_t limit = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : files.rlim_cur;
    return (int64_t)FV_MIN(limit, INT32_MAX);
}
