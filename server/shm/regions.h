/* Shared memory for replies. A region is an anonymous file that the server creates, seals against shrinking
 * and hands to one client; it holds one reply at a time, and grows to fit. The server opens nothing that a
 * client names.
 *
 * A client gets a region by connecting to a Unix socket, which sends it the file and a secret name for use in
 * requests. The region lasts until the client closes that connection.
 *
 * Only the event loop calls this module. */
#ifndef FV_SERVER_SHM_REGIONS_H
#define FV_SERVER_SHM_REGIONS_H

#include "config/config.h"
#include "server/support/metrics.h"
#include "server/support/workers.h"

typedef struct fv_regions fv_regions;
typedef struct fv_region fv_region;

/* Borrows `config`, whose shm_bytes may be lowered until the first region or spare is made. */
fovea_status fv_regions_open(const fv_config *config, size_t max_regions, fv_metrics *metrics,
                             fv_workers *workers, fv_regions **regions, fovea_error *err);
/* Removes the socket's file, so that no more clients come. Accepts null. */
void fv_regions_stop(fv_regions *regions);
/* Call this once no region is claimed and the workers' callbacks have run. Accepts null. */
void fv_regions_close(fv_regions *regions);

/* Faulting in fresh pages costs about as much as encoding what goes into them, so a few spare regions of
 * `bytes` are kept ready for the next clients. */
void fv_regions_keep_spares(fv_regions *regions, size_t bytes);
/* Has a worker replace a spare that was taken, and serves the clients for whom there was no descriptor. Call
 * it every so often. */
void fv_regions_maintain(fv_regions *regions);

/* The socket that clients connect to: a path, or an abstract name after '@'. */
const char *fv_regions_socket(const fv_regions *regions);
/* When this is readable, call fv_regions_serve, which grants new regions and reclaims abandoned ones. */
int fv_regions_fd(const fv_regions *regions);
void fv_regions_serve(fv_regions *regions);

/* Takes the region for a reply of `bytes`, or gives the reason why not in *refusal. It stays mapped until it
 * is released, whatever its client does. */
fv_region *fv_region_claim(fv_regions *regions, const char *name, size_t bytes, const char **refusal);
void fv_region_release(fv_region *region);
unsigned char *fv_region_data(const fv_region *region);
size_t fv_region_size(const fv_region *region);

#endif
