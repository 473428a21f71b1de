#include "clients/cli/load/reply_checker.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Replicas may differ in `numerics`. Replies are checked for the first this many that appear. */
enum { MAX_NUMERICS = 8 };

/* The first reply fills a slot, and later ones must match it. Zero marks an empty slot. */
struct fv_reply_checker {
    _Atomic uint64_t numerics[MAX_NUMERICS]; /* a hash of each */
    _Atomic uint64_t sums[][MAX_NUMERICS];   /* a checksum for each input and numerics */
};

fv_reply_checker *fv_reply_checker_create(size_t inputs)
{
    return calloc(1, sizeof(fv_reply_checker) + inputs * sizeof(uint64_t[MAX_NUMERICS]));
}

/* The step of the FNV-1a hash. */
static uint64_t mix(uint64_t sum, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        sum = (sum ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return sum;
}

/* Fletcher's two sums notice changed and moved words as fast as memory can be read. A stronger hash
 * would slow the tester down. */
static uint64_t checksum(const uint8_t *data, size_t bytes)
{
    typedef uint64_t lanes __attribute__((vector_size(16)));
    lanes low = {0}, high = {0}, low_moment = {0}, high_moment = {0};
    for (; bytes >= 2 * sizeof(lanes); bytes -= 2 * sizeof(lanes), data += 2 * sizeof(lanes)) {
        lanes first, second;
        memcpy(&first, data, sizeof first);
        memcpy(&second, data + sizeof first, sizeof second);
        low_moment += low += first;
        high_moment += high += second;
    }
    const lanes sums[] = {low, high, low_moment, high_moment};
    return mix(mix(1, sums, sizeof sums), data, bytes);
}

static bool matches_first(_Atomic uint64_t *slot, uint64_t value)
{
    uint64_t first = 0;
    value += !value;
    return atomic_compare_exchange_strong(slot, &first, value) || first == value;
}

bool fv_reply_checker_agrees(fv_reply_checker *checker, size_t input, const fovea_reply *reply,
                             const fovea_array *item)
{
    uint64_t sum = mix(checksum(item->data, item->bytes), item->shape, sizeof item->shape);
    sum = mix(sum, reply->fingerprint, strlen(reply->fingerprint));
    const uint64_t numerics = mix(1, reply->numerics, strlen(reply->numerics));
    for (int i = 0; i < MAX_NUMERICS; i++)
        if (matches_first(&checker->numerics[i], numerics))
            return matches_first(&checker->sums[input][i], sum);
    return true;
}
