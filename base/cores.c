#include "base/cores.h"

#include <sched.h>
#include <unistd.h>

#include "base/cgroup.h"

int fv_usable_cores(void)
{
    cpu_set_t allowed;
    const long cores =
        sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
    const int64_t quota = fv_cgroup_cores();
    return (int)FV_CLAMP(cores, 1, quota);
}
