/* Recent items' arrays, by a BLAKE2b hash of all that went into them. The least recently used go first. */
#ifndef FV_SERVER_CORE_CACHE_H
#define FV_SERVER_CORE_CACHE_H

#include <fovea/fovea.h>
#include <sys/queue.h>

#include "protocol/request.h"

typedef struct fv_cache_key {
    uint8_t hash[32];
} fv_cache_key;

/* An array. Replies are sent straight from it, so it lasts as long as anyone holds it. */
typedef struct fv_cache_entry {
    fv_cache_key key; /* first, so that a key and an entry compare alike */
    size_t bytes;
    int holds;
    TAILQ_ENTRY(fv_cache_entry) link;
    _Alignas(16) unsigned char data[];
} fv_cache_entry;

typedef struct fv_cache {
    uint64_t limit, held; /* a limit of 0 means that there is no cache */
    void *tree;
    TAILQ_HEAD(, fv_cache_entry) by_age;
} fv_cache;

void fv_cache_open(fv_cache *cache, uint64_t limit);
/* Accepts a zeroed cache. */
void fv_cache_close(fv_cache *cache);

/* Hashes the fingerprint and every field of the header but those that only steer the request. This and the
 * next function run on any thread, and fail only for lack of memory. */
bool fv_cache_request_key(const fv_wire_request *request, const char *fingerprint, fv_cache_key *key);
/* Adds an item's fields and payloads to its request's key. */
bool fv_cache_item_key(const fv_cache_key *request_key, const fv_wire_item *item,
                       const fovea_payload *payloads, fv_cache_key *key);

/* Null on a miss. Otherwise the caller releases the entry. */
fv_cache_entry *fv_cache_find(fv_cache *cache, const fv_cache_key *key);
/* A new entry for the caller to fill, publish and release. Null if it is too large to be worth keeping. */
fv_cache_entry *fv_cache_draft(const fv_cache *cache, const fv_cache_key *key, size_t bytes);
void fv_cache_publish(fv_cache *cache, fv_cache_entry *entry);
/* Accepts null. */
void fv_cache_release(fv_cache_entry *entry);

#endif
