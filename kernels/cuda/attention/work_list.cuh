/* Reading the work list. fv_cuda_write has put it in the L2 cache, so a kernel need not wait for its
 * predecessor. */
#pragma once

#include "kernels/cuda/attention/work_list.h"
#include "kernels/cuda/primitives/types.cuh"

DEVICE int work_count(const fv_work_list &list)
{
    return __ldcg(list.count) * list.heads;
}

DEVICE fv_query_tile tile_of_work(const fv_work_list &list, int work)
{
    const int4 tile = __ldcg(reinterpret_cast<const int4 *>(list.tiles) + work / list.heads);
    return {{tile.x, tile.y}, {tile.z, tile.w}};
}
