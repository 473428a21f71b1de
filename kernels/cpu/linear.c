/* Cuts a linear layer's result into a grid of blocks. Each element is summed in the same order whatever the
 * grid, so its bits depend neither on the batch nor on the number of threads. */
#include <assert.h>

#include "kernels/cpu/cpu.h"

typedef struct grid {
    int down, across;
} grid;

typedef struct linear_call {
    fv_cpu *cpu;
    const fv_cpu_layer *layer;
    const fv_linear_args *args;
    grid blocks;
} linear_call;

/* Estimates the time until the last block ends, in multiply-adds for each input column. */
static double cost(const linear_call *call, grid g)
{
    /* Packing an input row takes about as long as computing `packing` columns of it. Fetching a column of
     * weights takes as long as computing `fetching` rows. Some thread always finishes late, by about
     * `lateness` of one block. */
    const fv_gemm_kernel *kernel = call->cpu->kernels->gemm;
    const double packing = 24 * kernel->speed, fetching = 8 * kernel->speed,
                 lateness = call->cpu->threads > 1 ? 0.2 : 0;
    const int rows =
        fv_share(FV_ROUND_UP(call->args->in.rows, kernel->tile_rows), kernel->tile_rows, g.down, g.down - 1)
            .count;
    const int cols = fv_share(call->layer->cols, kernel->tile_cols, g.across, g.across - 1).count;
    const int rounds = FV_DIV_UP(g.down * g.across, call->cpu->threads);
    return (rounds + lateness) * (rows + fetching) * (cols + packing);
}

static grid choose_grid(const linear_call *call)
{
    const fv_gemm_kernel *kernel = call->cpu->kernels->gemm;
    const int threads = call->cpu->threads, rows = call->args->in.rows, cols = call->layer->cols;
    const grid fewest = {FV_DIV_UP(rows, FV_BLOCK_ROWS), FV_DIV_UP(cols, FV_BLOCK_COLS)};
    const grid most = {FV_DIV_UP(rows, kernel->tile_rows), cols / kernel->tile_cols};
    grid best = fewest;
    double lowest = cost(call, best);
    for (int across = fewest.across; across <= FV_MIN(most.across, fewest.across + threads + 2); across++) {
        const int rounds = FV_DIV_UP(fewest.down * across, threads);
        for (int extra = 0; extra < 2; extra++) {
            const grid g = {FV_MIN((rounds + extra) * threads / across, most.down), across};
            const double time = cost(call, g);
            if (time < lowest) {
                lowest = time;
                best = g;
            }
        }
    }
    return best;
}

static void run_block(void *context, int index, int worker)
{
    const linear_call *call = context;
    const fv_gemm_kernel *kernel = call->cpu->kernels->gemm;
    const grid g = call->blocks;
    /* Blocks that run at the same time read the same weights, so only one fetches them from memory. */
    const fv_range rows = fv_share(call->args->in.rows, kernel->tile_rows, g.down, index % g.down);
    const fv_range cols = fv_share(call->layer->cols, kernel->tile_cols, g.across, index / g.down);
    kernel->run(call->layer, call->args, rows, cols, &call->cpu->scratch[worker].gemm);
}

void fv_cpu_linear(fv_stream *s, const fv_linear *handle, const fv_linear_args *args)
{
    const fv_cpu_layer *layer = (const fv_cpu_layer *)handle;
    assert(args->in.cols == layer->inputs && args->out.rows == args->in.rows);
    if (args->in.rows == 0)
        return;
    linear_call call = {fv_cpu_of(s), layer, args, {0}};
    call.blocks = choose_grid(&call);
    fv_pool_run(call.cpu->pool, call.blocks.down * call.blocks.across, run_block, &call);
}
