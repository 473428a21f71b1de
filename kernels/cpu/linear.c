/* Cuts a linear layer's result into a grid of blocks. Each element is summed in the same order whatever the
 * grid, so its bits depend neither on the batch nor on the number of threads. */
#include <assert.h>

#include "kernels/cpu/cpu.h"

typedef struct grid {
    int down, across;
} grid;

typedef struct linear_call {
    fv_cpu *cpu;
    fv_gemm_call gemm;
    grid blocks;
} linear_call;

/* Estimates the time until the last block ends, in multiply-adds for each input column. */
static double cost(const linear_call *call, grid g)
{
    /* Packing an input row, or in INT8 fetching it, takes about as long as computing `packing` columns of it.
     * Fetching a column of weights takes as long as computing `fetching` rows. Some thread always finishes
     * late, by about `lateness` of one block, which grows with their number. */
    const fv_gemm_kernel *kernel = call->gemm.layer->kernel;
    const double packing = (kernel->quantize ? 4 : 24) * kernel->speed, fetching = 8 * kernel->speed,
                 lateness = FV_MIN(0.025 * (call->cpu->threads - 1), 0.2);
    const int rows = fv_share(FV_ROUND_UP(call->gemm.args->in.rows, kernel->tile_rows), kernel->tile_rows,
                              g.down, g.down - 1)
                         .count;
    const int cols = fv_share(call->gemm.layer->cols, kernel->tile_cols, g.across, g.across - 1).count;
    const int rounds = FV_DIV_UP(g.down * g.across, call->cpu->threads);
    return (rounds + lateness) * (rows + fetching) * (cols + packing);
}

/* A block's input stays in L2 while the weights pass it. A float kernel's scratch bounds its blocks too. */
static grid fewest_blocks(const fv_cpu_layer *layer, int rows)
{
    enum { INT8_BLOCK_BYTES = 384 << 10 };
    const int tile_rows = layer->kernel->tile_rows;
    if (!layer->kernel->quantize)
        return (grid){FV_DIV_UP(rows, layer->kernel->block_rows), FV_DIV_UP(layer->cols, FV_BLOCK_COLS)};
    return (grid){FV_DIV_UP(rows, FV_ROUND_UP(INT8_BLOCK_BYTES / layer->depth, tile_rows)), 1};
}

static grid choose_grid(const linear_call *call)
{
    const fv_gemm_kernel *kernel = call->gemm.layer->kernel;
    const int threads = call->cpu->threads, rows = call->gemm.args->in.rows, cols = call->gemm.layer->cols;
    const grid fewest = fewest_blocks(call->gemm.layer, rows);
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
    const fv_gemm_kernel *kernel = call->gemm.layer->kernel;
    const grid g = call->blocks;
    /* Blocks that run at the same time read the same weights, so only one fetches them from memory. */
    const fv_range rows = fv_share(call->gemm.args->in.rows, kernel->tile_rows, g.down, index % g.down);
    const fv_range cols = fv_share(call->gemm.layer->cols, kernel->tile_cols, g.across, index / g.down);
    kernel->run(&call->gemm, rows, cols, &call->cpu->scratch[worker].gemm);
}

static void multiply(linear_call *call)
{
    call->blocks = choose_grid(call);
    fv_pool_run(call->cpu->pool, call->blocks.down * call->blocks.across, run_block, call);
}

/* ---- INT8 ---- */

static int quantizing_tasks(const linear_call *call)
{
    return FV_MIN(FV_DIV_UP(call->gemm.args->in.rows, call->gemm.layer->kernel->tile_rows),
                  4 * call->cpu->threads);
}

static void quantize_rows(void *context, int index, int worker)
{
    const linear_call *call = context;
    const fv_gemm_kernel *kernel = call->gemm.layer->kernel;
    const fv_range rows =
        fv_share(call->gemm.args->in.rows, kernel->tile_rows, quantizing_tasks(call), index);
    kernel->quantize(&call->gemm, rows, &call->cpu->scratch[worker].gemm);
}

/* Takes as many rows at a time as `quantized` holds, so that its size does not depend on the batch. */
static void run_int8(fv_cpu *cpu, const fv_cpu_layer *layer, const fv_linear_args *args)
{
    const int tile_rows = layer->kernel->tile_rows;
    const int room = FV_MIN(FV_INT8_ROWS, FV_INT8_BYTES / layer->depth) / tile_rows * tile_rows;
    const int parts = FV_DIV_UP(args->in.rows, room);
    pthread_mutex_lock(&cpu->quantized_lock);
    assert(cpu->quantized);
    for (int i = 0; i < parts; i++) {
        const fv_range rows = fv_share(args->in.rows, tile_rows, parts, i);
        fv_linear_args part = *args;
        part.in = fv_matrix_rows(args->in, rows.first, rows.count);
        part.out = fv_matrix_rows(args->out, rows.first, rows.count);
        if (part.rope.cos_sin)
            part.rope.cos_sin += (size_t)rows.first * part.rope.head_dim;
        linear_call call = {cpu, {layer, &part, cpu->quantized}, {0}};
        fv_pool_run(cpu->pool, quantizing_tasks(&call), quantize_rows, &call);
        multiply(&call);
    }
    pthread_mutex_unlock(&cpu->quantized_lock);
}

/* ---- The operations ---- */

fovea_status fv_cpu_linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err)
{
    (void)max_rows;
    fv_cpu *cpu = (fv_cpu *)b;
    if (!((fv_cpu_layer *)layer)->kernel->quantize)
        return FOVEA_OK;
    pthread_mutex_lock(&cpu->quantized_lock);
    if (!cpu->quantized && (cpu->quantized = fv_host_alloc(b, FV_MEMORY_DEVICE, sizeof *cpu->quantized, err)))
        cpu->host.scratch_bytes += sizeof *cpu->quantized;
    const fovea_status status = cpu->quantized ? FOVEA_OK : FOVEA_INTERNAL;
    pthread_mutex_unlock(&cpu->quantized_lock);
    return status;
}

void fv_cpu_linear(fv_stream *s, const fv_linear *handle, const fv_linear_args *args)
{
    const fv_cpu_layer *layer = (const fv_cpu_layer *)handle;
    assert(args->in.cols == layer->inputs && args->out.rows == args->in.rows);
    if (layer->kernel->quantize)
        run_int8(fv_cpu_of(s), layer, args);
    else if (args->in.rows > 0)
        multiply(&(linear_call){fv_cpu_of(s), {layer, args, NULL}, {0}});
}
