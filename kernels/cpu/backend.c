#include <stdlib.h>

#include "kernels/cpu/cpu.h"

static void close_cpu(fv_backend *b)
{
    fv_cpu *cpu = (fv_cpu *)b;
    if (!cpu)
        return;
    fv_pool_destroy(cpu->pool);
    fv_host_free(b, FV_MEMORY_DEVICE, cpu->scratch);
    fv_host_free(b, FV_MEMORY_DEVICE, cpu->quantized);
    pthread_mutex_destroy(&cpu->quantized_lock);
    free(cpu);
}

static fv_backend *open_cpu(const fv_backend_options *options, fovea_error *err)
{
    const fv_cpu_kernels *kernels = fv_select_kernels(options->kernels, options->precision, err);
    if (!kernels)
        return NULL;
    fv_cpu *cpu = calloc(1, sizeof *cpu);
    if (!cpu) {
        (void)fv_fail_memory(err);
        return NULL;
    }
    fv_backend *b = &cpu->host.base;
    fv_host_init(&cpu->host, &fv_cpu_backend, "CPU", kernels->name);
    cpu->kernels = kernels;
    cpu->int8_gemm = fv_select_int8(kernels);
    pthread_mutex_init(&cpu->quantized_lock, NULL);
    cpu->pool = fv_pool_create(options->threads, err);
    if (cpu->pool) {
        cpu->threads = fv_pool_threads(cpu->pool);
        cpu->host.scratch_bytes = cpu->threads * sizeof *cpu->scratch;
        cpu->scratch = fv_host_alloc(b, FV_MEMORY_DEVICE, cpu->host.scratch_bytes, err);
    }
    if (!cpu->scratch) {
        close_cpu(b);
        return NULL;
    }
    return b;
}

const fv_backend_ops fv_cpu_backend = {
    FV_HOST_OPS,
    .open = open_cpu,
    .close = close_cpu,
    .linear_pack = fv_cpu_linear_pack,
    .linear_reserve = fv_cpu_linear_reserve,
    .linear_destroy = fv_cpu_linear_destroy,
    .resize = fv_cpu_resize_jobs,
    .patchify = fv_cpu_patchify,
    .positions = fv_cpu_positions,
    .linear = fv_cpu_linear,
    .norm = fv_cpu_norm,
    .attention = fv_cpu_attention,
    .window_attention = fv_cpu_window_attention,
    .attention_pool = fv_cpu_attention_pool,
    .gather = fv_cpu_gather,
    .fake_nvfp4 = fv_cpu_fake_nvfp4,
    .write_output = fv_cpu_write_output,
};
