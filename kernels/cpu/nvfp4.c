/* Divides fake quantization into tasks. A task takes several short rows, or a piece of a long one. */
#include "kernels/cpu/cpu.h"
#include "kernels/minifloat.h"

enum { TASK_VALUES = 1 << 16 };

typedef struct nvfp4_call {
    fv_nvfp4_kernel *kernel;
    fv_fake_nvfp4_args args;
    int64_t rows_per_task, tasks_per_row; /* one of them is 1 */
} nvfp4_call;

static void run_task(void *context, int index, int worker)
{
    const nvfp4_call *call = context;
    const fv_fake_nvfp4_args *args = &call->args;
    const int64_t first = index / call->tasks_per_row * call->rows_per_task,
                  col = index % call->tasks_per_row * TASK_VALUES;
    (void)worker;
    for (int64_t row = first; row < FV_MIN(first + call->rows_per_task, args->rows); row++) {
        const size_t at = (row * args->cols + col) * fv_dtype_size(args->dtype);
        call->kernel(args->dtype, (const char *)args->in + at, (char *)args->out + at,
                     FV_MIN(TASK_VALUES, args->cols - col), *args->amax);
    }
}

void fv_cpu_fake_nvfp4(fv_stream *s, const fv_fake_nvfp4_args *args)
{
    if (args->rows == 0 || args->cols == 0)
        return;
    const fv_cpu *cpu = fv_cpu_of(s);
    nvfp4_call call = {cpu->kernels->fake_nvfp4, .args = *args};
    if (args->cols % FV_NVFP4_BLOCK == 0) { /* no block crosses a row's end, so it is all one row */
        call.args.cols *= args->rows;
        call.args.rows = 1;
    }
    call.rows_per_task = FV_DIV_UP(TASK_VALUES, call.args.cols);
    call.tasks_per_row = FV_DIV_UP(call.args.cols, TASK_VALUES);
    fv_pool_run(cpu->pool, (int)(FV_DIV_UP(call.args.rows, call.rows_per_task) * call.tasks_per_row),
                run_task, &call);
}
