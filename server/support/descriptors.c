#include "server/support/descriptors.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"

enum {
    RESERVE = 128,  /* the last descriptors, half of which are for the health pages */
    OWN_FILES = 64, /* that stay open: libzmq's, the event loop's and the GPU driver's */
    MAX_REGIONS = 1024,
    PAUSE_US = 1000, /* between attempts to accept while there is no descriptor at all */
};

static atomic_int ceiling = INT_MAX, exempt_listener = -1;

fv_connection_limits fv_descriptors_share_out(void)
{
    const int64_t files = fv_allow_open_files(), reserve = FV_MIN(RESERVE, files / 4);
    const int64_t for_clients = files - reserve - FV_MIN(OWN_FILES, files / 4);
    const int64_t regions = FV_MIN(for_clients / 6, MAX_REGIONS); /* each has a file and a connection */
    ceiling = (int)(files - reserve);
    return (fv_connection_limits){
        .connections = for_clients - 2 * regions, .regions = regions, .http_connections = reserve / 2};
}

void fv_descriptors_exempt(int listener)
{
    exempt_listener = listener;
}

/* A new descriptor is always the lowest that is free, so its number tells how many are in use. Callers take
 * ECONNABORTED for a client that has changed its mind, and go on. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FOVEA_API int accept4(int listener, __SOCKADDR_ARG address, socklen_t *restrict length, int flags)
{
    const int fd = (int)syscall(SYS_accept4, listener, address.__sockaddr__, length, flags);
    if (fd >= ceiling && listener != exempt_listener)
        close(fd);
    else if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        usleep(PAUSE_US);
    else
        return fd;
    errno = ECONNABORTED;
    return -1;
}
