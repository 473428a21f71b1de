#include "server/core/arrays.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "server/core/arena.h"
#include "server/core/cache.h"

enum {
    TRIM_MS = 5000, /* arena memory that lies unused for this long goes back to the system */
    WARM_PIXELS = 1 << 20,
};

struct fv_array_store {
    fv_arena *arena;
    fv_result_cache *cache; /* null if there is none */
    fv_regions *regions;    /* null if shared memory is off */
    fv_metrics *metrics;
    double next_trim_ms;
};

/* One item's array. */
typedef struct item_array {
    size_t offset; /* in the buffer or the region */
    fv_cache_key key;
    fv_cache_entry *entry; /* if there is one, the array lies there instead */
    bool cached;           /* the entry was found, and the engine need not fill it */
    _Atomic int64_t rows_ready;
    int64_t rows_sent;
} item_array;

struct fv_arrays {
    fv_array_store *store;
    fovea_job *job;
    size_t bytes;
    fv_reply_buffer buffer; /* unused if there is a region */
    fv_region *region;
    const char *region_refusal;
    item_array items[];
};

/* ---- The store ---- */

fovea_status fv_array_store_open(const fv_config *config, fv_regions *regions, fv_metrics *metrics,
                                 fv_array_store **store, fovea_error *err)
{
    fv_array_store *self = *store = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_array_store){.regions = regions, .metrics = metrics};
    if (config->cache_bytes && !(self->cache = fv_result_cache_create((uint64_t)config->cache_bytes)))
        return fv_fail_memory(err);
    return fv_arena_open((size_t)config->queue_bytes, &self->arena, err);
}

void fv_array_store_close(fv_array_store *store)
{
    if (!store)
        return;
    fv_result_cache_free(store->cache);
    fv_arena_close(store->arena);
    free(store);
}

/* A typical reply is the default one to a picture of one megapixel, which is as large as a 16-bit reply to a
 * picture of two. Pooled replies are too small to matter. */
bool fv_array_store_warm(fv_array_store *store, const fovea_info *info)
{
    if (info->pooled_by_default)
        return false;
    const int64_t side = (int64_t)info->patch * info->merge;
    const int64_t tokens = FV_MIN(info->options.max_pixels, WARM_PIXELS) / side / side;
    const size_t bytes = (size_t)(tokens * info->token_cols) * sizeof(float);
    fv_arena_warm(store->arena, bytes);
    if (store->regions)
        fv_regions_keep_spares(store->regions, bytes);
    return true;
}

void fv_array_store_maintain(fv_array_store *store)
{
    if (store->regions)
        fv_regions_maintain(store->regions);
    const double now = fv_now_ms();
    if (now >= store->next_trim_ms) {
        store->next_trim_ms = now + TRIM_MS;
        fv_arena_trim(store->arena);
    }
}

bool fv_array_store_has_cache(const fv_array_store *store)
{
    return store->cache != NULL;
}

uint64_t fv_array_store_cache_bytes(const fv_array_store *store)
{
    return store->cache ? fv_result_cache_bytes(store->cache) : 0;
}

/* ---- Before the job runs ---- */

static bool is_ok(const fv_arrays *arrays, size_t item)
{
    return arrays->job->results[item].error.status == FOVEA_OK;
}

fv_arrays *fv_arrays_create(fv_array_store *store, fovea_job *job)
{
    fv_arrays *arrays = calloc(1, sizeof *arrays + job->count * sizeof *arrays->items);
    if (arrays) {
        arrays->store = store;
        arrays->job = job;
    }
    return arrays;
}

bool fv_arrays_hash(fv_arrays *arrays, const fv_wire_request *wire, const char *model)
{
    fv_cache_key key;
    if (!fv_cache_request_key(wire, model, arrays->job->fingerprint, &key))
        return false;
    for (size_t i = 0; i < arrays->job->count; i++) {
        if (is_ok(arrays, i) && !fv_cache_item_key(&key, wire, i, &arrays->items[i].key))
            return false;
    }
    return true;
}

size_t fv_arrays_lay_out(fv_arrays *arrays, const char *region_name)
{
    const fv_array_store *store = arrays->store;
    for (size_t i = 0; i < arrays->job->count; i++) {
        arrays->items[i].offset = arrays->bytes;
        if (is_ok(arrays, i))
            arrays->bytes += FV_ROUND_UP(arrays->job->results[i].bytes, FV_WIRE_ALIGNMENT);
    }
    if (region_name && store->regions)
        arrays->region = fv_region_claim(store->regions, region_name, arrays->bytes, &arrays->region_refusal);
    else if (region_name)
        arrays->region_refusal = "this server's shared memory is off";
    return arrays->region && !store->cache ? 0 : arrays->bytes;
}

/* A client can write to its region, so nothing is ever cached from there. Instead the engine writes to a new
 * entry, which is copied to the region at the end. Parts cannot wait for that copy, so they go uncached. */
static void consult_cache(fv_arrays *arrays, item_array *array, size_t bytes, bool parts)
{
    const fv_array_store *store = arrays->store;
    array->entry = fv_result_cache_find(store->cache, &array->key);
    array->cached = array->entry != NULL;
    ++*(array->cached ? &store->metrics->cache_hits : &store->metrics->cache_misses);
    if (!array->cached && !(arrays->region && parts))
        array->entry = fv_result_cache_draft(store->cache, &array->key, bytes);
}

bool fv_arrays_place(fv_arrays *arrays, bool parts)
{
    if (!arrays->region && !fv_arena_take(arrays->store->arena, &arrays->buffer, arrays->bytes))
        return false;
    unsigned char *memory = arrays->region ? fv_region_data(arrays->region) : arrays->buffer.data;
    for (size_t i = 0; i < arrays->job->count; i++) {
        fovea_result *result = &arrays->job->results[i];
        item_array *array = &arrays->items[i];
        if (!is_ok(arrays, i))
            continue;
        if (arrays->store->cache)
            consult_cache(arrays, array, result->bytes, parts);
        result->data = array->entry ? fv_cache_entry_data(array->entry) : memory + array->offset;
        /* The engine skips an item that has an error. fv_arrays_complete clears this one again. */
        if (array->cached)
            result->error.status = FOVEA_CANCELLED;
    }
    return true;
}

/* ---- Parts ---- */

/* The size of `rows` steps along an array's first axis. */
static size_t rows_bytes(const fovea_result *result, int64_t rows)
{
    return rows ? result->bytes / (size_t)result->shape[0] * (size_t)rows : 0;
}

/* The frame that runs from an item's first unsent row up to `end_byte`. */
static fovea_payload unsent_frame(const fv_arrays *arrays, size_t item, size_t end_byte)
{
    const fovea_result *result = &arrays->job->results[item];
    const size_t sent = rows_bytes(result, arrays->items[item].rows_sent);
    return (fovea_payload){(const char *)result->data + sent, arrays->region ? 0 : end_byte - sent};
}

void fv_arrays_set_rows_ready(fv_arrays *arrays, size_t item, int64_t rows)
{
    arrays->items[item].rows_ready = rows;
}

int64_t fv_arrays_unsent_rows(const fv_arrays *arrays, size_t item)
{
    return arrays->items[item].rows_ready - arrays->items[item].rows_sent;
}

fovea_payload fv_arrays_take_rows(fv_arrays *arrays, size_t item, int64_t rows)
{
    const int64_t end = arrays->items[item].rows_sent + rows;
    const fovea_payload frame = unsent_frame(arrays, item, rows_bytes(&arrays->job->results[item], end));
    arrays->items[item].rows_sent = end;
    return frame;
}

/* ---- After the job ---- */

bool fv_arrays_complete(fv_arrays *arrays)
{
    if (arrays->job->error.status != FOVEA_OK || !arrays->store->cache)
        return false;
    for (size_t i = 0; i < arrays->job->count; i++) {
        const item_array *array = &arrays->items[i];
        fovea_result *result = &arrays->job->results[i];
        if (array->cached)
            result->error.status = FOVEA_OK;
        else if (array->entry && is_ok(arrays, i) && !result->salvaged) /* a hit would not say `salvaged` */
            fv_result_cache_publish(arrays->store->cache, array->entry);
    }
    return arrays->region != NULL;
}

void fv_arrays_copy_to_region(const fv_arrays *arrays)
{
    for (size_t i = 0; i < arrays->job->count; i++) {
        const item_array *array = &arrays->items[i];
        if (array->entry && is_ok(arrays, i))
            memcpy(fv_region_data(arrays->region) + array->offset, fv_cache_entry_data(array->entry),
                   arrays->job->results[i].bytes);
    }
}

fovea_payload fv_arrays_rest(const fv_arrays *arrays, size_t item)
{
    return is_ok(arrays, item) ? unsent_frame(arrays, item, arrays->job->results[item].bytes)
                               : (fovea_payload){0};
}

void fv_arrays_release_region(fv_arrays *arrays)
{
    if (!arrays || !arrays->region)
        return;
    fv_region_release(arrays->region);
    arrays->region = NULL;
}

void fv_arrays_free(fv_arrays *arrays)
{
    if (!arrays)
        return;
    for (size_t i = 0; i < arrays->job->count; i++)
        fv_cache_entry_release(arrays->items[i].entry);
    fv_arrays_release_region(arrays);
    fv_arena_give(&arrays->buffer);
    free(arrays);
}

/* ---- What a reply says about them ---- */

const fovea_job *fv_arrays_job(const fv_arrays *arrays)
{
    return arrays->job;
}

fv_array_state fv_arrays_state(const fv_arrays *arrays, size_t item)
{
    const item_array *array = &arrays->items[item];
    return (fv_array_state){.offset = array->offset,
                            .unsent_offset =
                                array->offset + rows_bytes(&arrays->job->results[item], array->rows_sent),
                            .rows_sent = array->rows_sent,
                            .cached = array->cached};
}

size_t fv_arrays_region_bytes(const fv_arrays *arrays)
{
    return arrays->region ? fv_region_size(arrays->region) : 0;
}

const char *fv_arrays_region_refusal(const fv_arrays *arrays)
{
    return arrays->region_refusal;
}
