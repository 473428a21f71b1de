/* The memory that a job's arrays are written to and sent from, and how much of each has been sent.
 *
 * The arrays lie end to end, either in a region of shared memory that the request names, or in a buffer from
 * the arena. With a result cache, an array that is worth keeping lies in a cache entry instead: it is sent
 * from there, or copied from there into the region.
 *
 * The functions are for the event loop, unless they say otherwise. */
#ifndef FV_SERVER_CORE_ARRAYS_H
#define FV_SERVER_CORE_ARRAYS_H

#include <fovea/fovea.h>

#include "protocol/request.h"
#include "server/shm/regions.h"

/* The arena, the cache and the regions, which all requests share. */
typedef struct fv_array_store fv_array_store;
/* One job's arrays. */
typedef struct fv_arrays fv_arrays;

/* ---- The store ---- */

/* Borrows `regions`, which is null if shared memory is off. The caller closes *store even after a failure. */
fovea_status fv_array_store_open(const fv_config *config, fv_regions *regions, fv_metrics *metrics,
                                 fv_array_store **store, fovea_error *err);
/* Call this once all arrays are freed. Accepts null. */
void fv_array_store_close(fv_array_store *store);

/* Brings in the pages for one typical reply of this model, so that the first requests do not wait for them.
 Returns false, and does nothing, if the model's are small. */
bool fv_array_store_warm(fv_array_store *store, const fovea_info *info);
/* Makes spare regions, and returns memory that lies unused to the system. Call it every so often. */
void fv_array_store_maintain(fv_array_store *store);
/* Any thread may ask. */
bool fv_array_store_has_cache(const fv_array_store *store);
uint64_t fv_array_store_cache_bytes(const fv_array_store *store);

/* ---- A job's arrays, in the order of their life ---- */

/* Borrows a planned job, and takes no memory for its arrays yet. Null if memory ran out. Runs on any thread.
 */
fv_arrays *fv_arrays_create(fv_array_store *store, fovea_job *job);
/* Makes the items' cache keys, which reads every payload. False if memory ran out. Runs on any thread. */
bool fv_arrays_hash(fv_arrays *arrays, const fv_wire_request *wire, const char *model);

/* Lays the arrays out, and claims the region `region_name` for them if that is not null. If the region cannot
 * be had, they go as frames. Returns the most bytes that they will take outside the region. */
size_t fv_arrays_lay_out(fv_arrays *arrays, const char *region_name);
/* Points the job's results at their memory, and marks those that the cache has, so that the engine skips
 * them. `parts` says that rows will be sent while the job runs. False if memory ran out. */
bool fv_arrays_place(fv_arrays *arrays, bool parts);

/* Records that an item's first `rows` have been written. Runs on any thread. */
void fv_arrays_set_rows_ready(fv_arrays *arrays, size_t item, int64_t rows);
/* The number of an item's rows that have been written and not yet sent. */
int64_t fv_arrays_unsent_rows(const fv_arrays *arrays, size_t item);
/* Counts an item's next `rows` as sent, and returns their frame, which is empty if they lie in a region. */
fovea_payload fv_arrays_take_rows(fv_arrays *arrays, size_t item, int64_t rows);

/* Call this when the job is done. It adds the new arrays to the cache, and returns whether
 * fv_arrays_copy_to_region must run before the answer is sent. */
bool fv_arrays_complete(fv_arrays *arrays);
/* Runs on any thread. */
void fv_arrays_copy_to_region(const fv_arrays *arrays);
/* The frame for all that has not been sent of an item. It is empty if the item failed or lies in a region. */
fovea_payload fv_arrays_rest(const fv_arrays *arrays, size_t item);

/* Lets the client's next request claim the region. Accepts null. */
void fv_arrays_release_region(fv_arrays *arrays);
/* Accepts null. */
void fv_arrays_free(fv_arrays *arrays);

/* ---- What a reply says about them ---- */

typedef struct fv_array_state {
    size_t offset;        /* of the array in the region, if there is one */
    size_t unsent_offset; /* likewise, of its first row that has not been sent */
    int64_t rows_sent;    /* as parts */
    bool cached;          /* it was found in the cache */
} fv_array_state;

const fovea_job *fv_arrays_job(const fv_arrays *arrays);
fv_array_state fv_arrays_state(const fv_arrays *arrays, size_t item);
/* The size of the region that holds the arrays, or 0 if none does. */
size_t fv_arrays_region_bytes(const fv_arrays *arrays);
/* Why the region that the request named could not be had, or null. */
const char *fv_arrays_region_refusal(const fv_arrays *arrays);

#endif
