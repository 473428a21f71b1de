#include "clients/cli/load/reply_checker.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { KINDS = 8 }; /* of numerics; replies of any further kind pass unchecked */

/* Zero stands for "not seen yet". */
struct fv_witness {
    _Atomic uint64_t kinds[KINDS];
    _Atomic uint64_t sums[][KINDS];
};

fv_witness *fv_witness_create(size_t inputs)
{
    return calloc(1, sizeof(fv_witness) + inputs * sizeof(uint64_t[KINDS]));
}

static uint64_t mix(uint64_t sum, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        sum = (sum ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return sum;
}

/* Fletcher's two sums notice changed and moved words at the speed of memory, which a real hash would not
 * keep. */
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

bool fv_witness_agrees(fv_witness *witness, size_t input, const fovea_reply *reply, const fovea_array *item)
{
    uint64_t sum = mix(checksum(item->data, item->bytes), item->shape, sizeof item->shape);
    sum = mix(sum, reply->fingerprint, strlen(reply->fingerprint));
    const uint64_t numerics = mix(1, reply->numerics, strlen(reply->numerics));
    for (int kind = 0; kind < KINDS; kind++)
        if (matches_first(&witness->kinds[kind], numerics))
            return matches_first(&witness->sums[input][kind], sum);
    return true;
}
