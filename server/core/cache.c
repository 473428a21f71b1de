#include "server/core/cache.h"

#include <search.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "protocol/fields.h"

struct fv_cache_entry {
    fv_cache_key key; /* first, so that the tree can compare a key with an entry */
    size_t bytes;
    int holds;
    TAILQ_ENTRY(fv_cache_entry) link;
    _Alignas(16) unsigned char data[];
};

struct fv_result_cache {
    uint64_t limit, held;
    void *tree;
    TAILQ_HEAD(, fv_cache_entry) by_age;
};

enum {
    ENTRY_OVERHEAD_BYTES = sizeof(fv_cache_entry) + 64, /* with the tree's node and malloc's records */
    FEWEST_ENTRIES = 4,                                 /* so that one array cannot push out all others */
};

/* ---- Keys ---- */

/* The length comes first, so that no two lists of pieces hash the same bytes. */
static void absorb(crypto_generichash_state *state, const void *data, uint64_t bytes)
{
    crypto_generichash_update(state, (const uint8_t *)&bytes, sizeof bytes);
    if (bytes)
        crypto_generichash_update(state, data, bytes);
}

static bool absorb_json(crypto_generichash_state *state, const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    if (!text)
        return false;
    absorb(state, text, strlen(text));
    free(text);
    return true;
}

/* The fingerprint does not cover a text tower, so the model's name counts too, whether or not the request
 * spells it out. */
bool fv_cache_request_key(const fv_wire_request *request, const char *model, const char *fingerprint,
                          fv_cache_key *key)
{
    json_t *options = json_object();
    bool whole = options != NULL;
    for (void *at = json_object_iter(request->header); at; at = json_object_iter_next(request->header, at)) {
        const char *name = json_object_iter_key(at);
        const fv_field *field = fv_field_find(fv_request_fields, name);
        if (field && !field->steers && strcmp(name, "model") != 0)
            whole = whole && json_object_set(options, name, json_object_iter_value(at)) == 0;
    }
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof key->hash);
    absorb(&state, model, strlen(model));
    absorb(&state, fingerprint, strlen(fingerprint));
    whole = whole && absorb_json(&state, options);
    crypto_generichash_final(&state, key->hash, sizeof key->hash);
    json_decref(options);
    return whole;
}

bool fv_cache_item_key(const fv_cache_key *request_key, const fv_wire_request *request, size_t index,
                       fv_cache_key *key)
{
    const fovea_item *item = &request->embed.items[index];
    const json_t *described = json_array_get(json_object_get(request->header, "items"), index);
    crypto_generichash_state state;
    crypto_generichash_init(&state, request_key->hash, sizeof request_key->hash, sizeof key->hash);
    if (!absorb_json(&state, described ? described : json_null()))
        return false;
    for (size_t i = 0; i < item->payload_count; i++)
        absorb(&state, item->payloads[i].data, item->payloads[i].bytes);
    crypto_generichash_final(&state, key->hash, sizeof key->hash);
    return true;
}

/* ---- Entries ---- */

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(fv_cache_key));
}

void fv_cache_entry_release(fv_cache_entry *entry)
{
    if (entry && !--entry->holds)
        free(entry);
}

static void shrink(fv_result_cache *cache, uint64_t bytes)
{
    for (fv_cache_entry *oldest = TAILQ_FIRST(&cache->by_age), *next; cache->held > bytes; oldest = next) {
        next = TAILQ_NEXT(oldest, link);
        TAILQ_REMOVE(&cache->by_age, oldest, link);
        tdelete(oldest, &cache->tree, compare);
        cache->held -= oldest->bytes + ENTRY_OVERHEAD_BYTES;
        fv_cache_entry_release(oldest);
    }
}

fv_cache_entry *fv_result_cache_find(fv_result_cache *cache, const fv_cache_key *key)
{
    fv_cache_entry **node = tfind(key, &cache->tree, compare);
    if (!node)
        return NULL;
    fv_cache_entry *entry = *node;
    TAILQ_REMOVE(&cache->by_age, entry, link);
    TAILQ_INSERT_TAIL(&cache->by_age, entry, link);
    entry->holds++;
    return entry;
}

fv_cache_entry *fv_result_cache_draft(const fv_result_cache *cache, const fv_cache_key *key, size_t bytes)
{
    if (bytes + ENTRY_OVERHEAD_BYTES > cache->limit / FEWEST_ENTRIES)
        return NULL;
    fv_cache_entry *entry = malloc(sizeof *entry + bytes);
    if (entry)
        *entry = (fv_cache_entry){.key = *key, .bytes = bytes, .holds = 1};
    return entry;
}

void fv_result_cache_publish(fv_result_cache *cache, fv_cache_entry *entry)
{
    fv_cache_entry **node = tsearch(entry, &cache->tree, compare);
    if (!node || *node != entry)
        return; /* another request had the same item, and was quicker */
    entry->holds++;
    TAILQ_INSERT_TAIL(&cache->by_age, entry, link);
    cache->held += entry->bytes + ENTRY_OVERHEAD_BYTES;
    shrink(cache, cache->limit);
}

void *fv_cache_entry_data(fv_cache_entry *entry)
{
    return entry->data;
}

/* ---- The cache ---- */

fv_result_cache *fv_result_cache_create(uint64_t limit_bytes)
{
    fv_result_cache *cache = malloc(sizeof *cache);
    if (cache)
        *cache = (fv_result_cache){.limit = limit_bytes, .by_age = TAILQ_HEAD_INITIALIZER(cache->by_age)};
    return cache;
}

void fv_result_cache_free(fv_result_cache *cache)
{
    if (cache)
        shrink(cache, 0);
    free(cache);
}

uint64_t fv_result_cache_bytes(const fv_result_cache *cache)
{
    return cache->held;
}
