/* The result cache: recent items' arrays, found by a BLAKE2b hash of everything that went into them. The
 * least recently used are evicted first. Keys may be made on any thread; the rest is for the event loop. */
#ifndef FV_SERVER_CORE_CACHE_H
#define FV_SERVER_CORE_CACHE_H

#include <fovea/fovea.h>

#include "protocol/request.h"

typedef struct fv_cache_key {
    uint8_t hash[32];
} fv_cache_key;

typedef struct fv_result_cache fv_result_cache;
/* One array. Replies are sent straight from it, so even after eviction it lasts as long as anyone holds it.
 */
typedef struct fv_cache_entry fv_cache_entry;

/* Null if memory ran out. */
fv_result_cache *fv_result_cache_create(uint64_t limit_bytes);
/* Accepts null. */
void fv_result_cache_free(fv_result_cache *cache);
uint64_t fv_result_cache_bytes(const fv_result_cache *cache);

/* Hashes the fingerprint and every field of the header but those that only steer the request. This and the
 * next function fail only for lack of memory. */
bool fv_cache_request_key(const fv_wire_request *request, const char *model, const char *fingerprint,
                          fv_cache_key *key);
/* Adds an item's fields and payloads to its request's key. */
bool fv_cache_item_key(const fv_cache_key *request_key, const fv_wire_request *request, size_t index,
                       fv_cache_key *key);

/* Null on a miss. Otherwise the caller releases the entry. */
fv_cache_entry *fv_result_cache_find(fv_result_cache *cache, const fv_cache_key *key);
/* A new entry for the caller to fill, publish and release. Null if it is too large to be worth keeping. */
fv_cache_entry *fv_result_cache_draft(const fv_result_cache *cache, const fv_cache_key *key, size_t bytes);
void fv_result_cache_publish(fv_result_cache *cache, fv_cache_entry *entry);
void *fv_cache_entry_data(fv_cache_entry *entry);
/* Accepts null. */
void fv_cache_entry_release(fv_cache_entry *entry);

#endif
