#include <stdlib.h>

#include "kernels/reference/reference.h"

static fv_backend *open_reference(const fv_backend_options *options, fovea_error *err)
{
    if (options->precision != FV_F32) {
        fv_error_set(err, FOVEA_UNSUPPORTED, "the reference back end computes in fp32 only, not %s",
                     fv_precision_name(options->precision));
        return NULL;
    }
    fv_host *host = calloc(1, sizeof *host);
    if (!host) {
        (void)fv_fail_memory(err);
        return NULL;
    }
    fv_host_init(host, &fv_reference_backend, "CPU (reference)", "reference");
    return &host->base;
}

static void close_reference(fv_backend *b)
{
    free(b);
}

const fv_backend_ops fv_reference_backend = {
    FV_HOST_OPS,
    .open = open_reference,
    .close = close_reference,
    .linear_pack = fv_reference_linear_pack,
    .linear_reserve = fv_reference_linear_reserve,
    .linear_destroy = fv_reference_linear_destroy,
    .jpeg = fv_reference_jpeg,
    .resize = fv_reference_resize,
    .patchify = fv_reference_patchify,
    .positions = fv_reference_positions,
    .linear = fv_reference_linear,
    .norm = fv_reference_norm,
    .attention = fv_reference_attention,
    .window_attention = fv_reference_window_attention,
    .attention_pool = fv_reference_attention_pool,
    .gather = fv_reference_gather,
    .fake_nvfp4 = fv_reference_fake_nvfp4,
    .write_output = fv_reference_write_output,
};
