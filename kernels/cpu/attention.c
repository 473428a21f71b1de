/* A task is one head of a run of queries, or a run of windows. Queries do not affect each other, so the way
 * in which they are divided changes no bits. */
#include "kernels/cpu/cpu.h"

enum { SPANS_PER_LOOP = 256, TASKS_PER_THREAD = 4 };

typedef struct attention_call {
    fv_cpu *cpu;
    const fv_attention_args *args;
    const fv_span *spans;
    int heads, run_length;
    int first_task[SPANS_PER_LOOP + 1]; /* of each span, for one head */
} attention_call;

/* Long runs share the cost of fetching keys and values; short ones keep all threads busy to the end. */
static int choose_run_length(const fv_cpu *cpu, const fv_host_segments *segments)
{
    const int tile = cpu->kernels->attention->tile_queries;
    int64_t queries = 0;
    for (int i = 0; i < segments->count; i++)
        queries += (int64_t)segments->spans[i].rows * segments->heads;
    const int64_t even = queries / ((int64_t)cpu->threads * TASKS_PER_THREAD);
    return (int)FV_CLAMP(even / tile * tile, tile, FV_BLOCK_QUERIES);
}

static void run_queries(void *context, int index, int worker)
{
    const attention_call *call = context;
    const fv_attention_kernel *kernel = call->cpu->kernels->attention;
    int span = 0;
    while (index >= call->first_task[span + 1] * call->heads)
        span++;
    const int runs = call->first_task[span + 1] - call->first_task[span];
    const int within = index - call->first_task[span] * call->heads;
    const fv_range queries = fv_share(call->spans[span].rows, kernel->lanes, runs, within % runs);
    kernel->run(call->args, call->spans[span], within / runs, queries, &call->cpu->scratch[worker].attention);
}

void fv_cpu_attention(fv_stream *s, const fv_segments *handle, const fv_attention_args *args)
{
    const fv_host_segments *segments = (const fv_host_segments *)handle;
    attention_call call = {.cpu = fv_cpu_of(s), .args = args, .heads = segments->heads};
    call.run_length = choose_run_length(call.cpu, segments);
    for (int first = 0; first < segments->count; first += SPANS_PER_LOOP) {
        const int count = FV_MIN(SPANS_PER_LOOP, segments->count - first);
        call.spans = segments->spans + first;
        for (int i = 0; i < count; i++)
            call.first_task[i + 1] = call.first_task[i] + FV_DIV_UP(call.spans[i].rows, call.run_length);
        fv_pool_run(call.cpu->pool, call.first_task[count] * call.heads, run_queries, &call);
    }
}

typedef struct window_call {
    fv_cpu *cpu;
    const fv_window_args *args;
    int windows, runs; /* `runs` tasks share each bias, and each transposes it once */
} window_call;

static void run_windows(void *context, int index, int worker)
{
    const window_call *call = context;
    const int bias_head = index / call->runs, items = call->windows * fv_heads_sharing(call->args, bias_head);
    const fv_range run = fv_share(items, 1, call->runs, index % call->runs);
    if (run.count > 0)
        call->cpu->kernels->attention->window_attention(call->args, bias_head, run,
                                                        &call->cpu->scratch[worker].attention);
}

void fv_cpu_window_attention(fv_stream *s, const fv_window_args *args)
{
    fv_cpu *cpu = fv_cpu_of(s);
    const int biases = args->bias ? FV_MIN(args->bias_heads, args->heads) : 1;
    window_call call = {cpu, args, fv_live_windows(args), FV_DIV_UP(cpu->threads * TASKS_PER_THREAD, biases)};
    fv_pool_run(cpu->pool, biases * call.runs, run_windows, &call);
}
