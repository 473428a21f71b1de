#include "tests/kernels/cuda/fake/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/linear/cublaslt.h"
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/runtime/write.h"
#include "kernels/minifloat.h"

fake_kernel_log fake_kernels;

static void log_launch(const fv_stream *s, const char *name)
{
    assert_non_null(s);
    const size_t used = strlen(fake_kernels.launches), room = sizeof fake_kernels.launches - used;
    assert_in_range(snprintf(fake_kernels.launches + used, room, "%s%s", used ? " " : "", name), 1, room - 1);
}

/* ---- Contents ---- */

static uint8_t *checked(fv_operand rows)
{
    assert_true(rows.rows > 0 && rows.row_bytes <= rows.pitch);
    assert_int_equal((uintptr_t)rows.data % (rows.rows > 1 ? 16 : 4), 0);
    assert_on_device(rows.data, (size_t)(rows.rows - 1) * rows.pitch + rows.row_bytes);
    return rows.data;
}

void fill_rows(fv_operand rows, fake_contents contents)
{
    uint8_t *data = checked(rows);
    for (int row = 0; row < rows.rows; row++)
        memset(data + row * rows.pitch, contents, rows.row_bytes);
}

void assert_rows_hold(fv_operand rows, fake_contents contents)
{
    const uint8_t *data = checked(rows);
    for (int row = 0; row < rows.rows; row++)
        for (size_t i = 0; i < rows.row_bytes; i++)
            if (data[row * rows.pitch + i] != contents)
                fail_msg("after \"%s\", byte %zu of row %d holds contents %d, not %d", fake_kernels.launches,
                         i, row, data[row * rows.pitch + i], contents);
}

static fv_operand array(const void *data, int count, size_t element_bytes)
{
    return (fv_operand){(void *)data,          1,    count * element_bytes,
                        count * element_bytes, NULL, FV_WEIGHTS_FLOAT};
}

static fv_operand floats(const void *data, int count)
{
    return array(data, count, sizeof(float));
}

/* Packing may write only to memory that nothing has written yet. */
static void claim(fv_operand rows, fake_contents contents)
{
    assert_int_equal((uintptr_t)rows.data % FV_CUDA_ALIGNMENT, 0);
    assert_rows_hold(rows, 0);
    fill_rows(rows, contents);
}

/* ---- Packing ---- */

static void read_checkpoint(const fv_linear_spec *spec)
{
    for (const fv_weight_rows *t = spec->slices; t < spec->slices + FV_COUNT(spec->slices) && t->rows; t++) {
        assert_rows_hold(array(t->data, t->rows, fv_stored_row_bytes(spec->format, t->dtype, spec->inputs)),
                         CHECKPOINT_WEIGHTS);
        if (spec->format != FV_WEIGHTS_FLOAT)
            assert_rows_hold(array(t->scales, t->rows, fv_stored_scale_bytes(spec->format, spec->inputs)),
                             CHECKPOINT_SCALES);
    }
    const void *vectors[] = {spec->bias, spec->scale, spec->order};
    for (size_t i = 0; i < FV_COUNT(vectors); i++)
        if (vectors[i])
            assert_rows_hold(floats(vectors[i], spec->outputs), CHECKPOINT_VECTOR);
}

void fv_cuda_pack(fv_stream *s, const fv_pack_args *args)
{
    log_launch(s, "pack");
    fake_kernels.pack = *args;
    read_checkpoint(&args->spec);
    const int rows = args->weights.rows;
    assert_true(rows >= args->spec.outputs);
    if (args->spec.format == FV_WEIGHTS_NVFP4) {
        const fv_nvfp4_weights *w = &args->nvfp4;
        claim(array(w->codes, rows * w->blocks, FV_NVFP4_BLOCK / 2), NVFP4_CODES);
        claim(array(w->block_scales, rows * w->blocks, 1), BLOCK_SCALES);
        claim(floats(w->row_scales, rows), FEATURE_SCALES);
    } else {
        claim(args->weights, WEIGHTS);
    }
    if (fv_traits_of(args->spec.format)->row_scales)
        claim(floats(args->weights.scales, rows), FEATURE_SCALES);
    if (args->spec.norm.kind != FV_NORM_NONE)
        claim(floats(args->gain_weight_sums, rows), GAIN_WEIGHT_SUMS);
    claim(array(args->bias, rows, fv_dtype_size(args->bias_dtype)), BIAS);
}

void fv_cuda_expand_nvfp4(fv_stream *s, const fv_nvfp4_weights *from, const fv_operand *to)
{
    log_launch(s, "expand");
    const size_t cols = to->row_bytes / fv_dtype_size(s->cuda->base.activations);
    assert_int_equal(from->blocks, FV_DIV_UP(cols, FV_NVFP4_BLOCK));
    assert_rows_hold(array(from->codes, to->rows * from->blocks, FV_NVFP4_BLOCK / 2), NVFP4_CODES);
    assert_rows_hold(array(from->block_scales, to->rows * from->blocks, 1), BLOCK_SCALES);
    assert_rows_hold(floats(from->row_scales, to->rows), FEATURE_SCALES);
    fill_rows(*to, WEIGHTS);
}

/* ---- Norms ---- */

static void norm_pass(fv_stream *s, const char *name, const fv_norm *norm, const fv_matrix *in,
                      fv_operand out)
{
    log_launch(s, name);
    fake_kernels.norm = *norm;
    assert_rows_hold(fv_operand_of(in), ACTIVATIONS);
    assert_int_equal(out.rows, in->rows);
    assert_true(out.row_bytes >= in->cols * (out.scales ? 1 : fv_dtype_size(in->dtype)));
    fill_rows(out, PREPARED_INPUTS);
}

void fv_cuda_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out)
{
    norm_pass(s, "norm", norm, in, fv_operand_of(out));
}

void fv_cuda_norm_to_nvfp4(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out)
{
    norm_pass(s, "to_nvfp4", norm, in, fv_operand_of(out));
}

void fv_cuda_norm_to_bytes(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_operand *out)
{
    assert_int_equal(in->dtype, FV_BF16);
    assert_int_equal(out->row_bytes % fv_traits_of(out->format)->multiple, 0);
    norm_pass(s, out->format == FV_WEIGHTS_INT8 ? "to_int8" : "to_fp8", norm, in, *out);
    fill_rows(floats(out->scales, out->rows), ROW_SCALES);
}

/* ---- Products ---- */

static void read_operands(const fv_operand *weights, const fv_operand *inputs, bool fused_norm)
{
    const bool prepared = strstr(fake_kernels.launches, "norm") || strstr(fake_kernels.launches, "to_");
    assert_int_equal(weights->row_bytes, inputs->row_bytes);
    assert_int_equal((weights->pitch | inputs->pitch) % 16, 0);
    assert_rows_hold(*weights, WEIGHTS);
    assert_rows_hold(*inputs, fused_norm ? GAINED_INPUTS : prepared ? PREPARED_INPUTS : ACTIVATIONS);
    assert_int_equal(weights->format, inputs->format);
    assert_int_equal(weights->scales != NULL, weights->format != FV_WEIGHTS_FLOAT);
    if (weights->scales) {
        assert_rows_hold(floats(weights->scales, weights->rows), FEATURE_SCALES);
        assert_rows_hold(floats(inputs->scales, inputs->rows), ROW_SCALES);
    }
}

cudaError_t fv_cuda_gemm_sm90_prepare(fv_dtype dtype, fv_gpu_shape *gpu)
{
    assert_int_not_equal(dtype, FV_F32);
    for (int size = 1; size <= FV_MAX_CLUSTER; size++)
        gpu->clusters[size] = gpu->multiprocessors / size;
    return cudaSuccess;
}

static void gemm(fv_stream *s, const char *name, const fv_gemm_args *args)
{
    assert_int_equal(args->constant_weights, !strstr(fake_kernels.launches, "expand"));
    log_launch(s, name);
    fake_kernels.gemm = *args;
    const fv_matrix *out = &args->call.out;
    assert_int_equal(args->weights.rows, out->cols * (args->activation == FV_SWIGLU ? 2 : 1));

    /* The kernel writes some tiles before it reads others, so its writes come first here. */
    fill_rows(fv_operand_of(out), ACTIVATIONS);
    if (args->norm_out.data) {
        const fv_matrix gained = {args->norm_out.data, out->dtype, out->rows, out->cols, (size_t)out->cols};
        assert_int_equal(args->norm_out.chunks * FV_MOMENT_COLS, out->cols);
        fill_rows(fv_operand_of(&gained), GAINED_INPUTS);
        fill_rows(floats(args->norm_out.moments, 2 * out->rows * args->norm_out.chunks), MOMENTS);
    }

    read_operands(&args->weights, &args->inputs, args->norm != FV_NORM_NONE);
    assert_rows_hold(floats(args->bias, args->weights.rows), BIAS);
    if (args->norm != FV_NORM_NONE) {
        assert_int_equal(args->norm_in.chunks * FV_MOMENT_COLS, args->call.in.cols);
        assert_rows_hold(floats(args->norm_in.moments, 2 * out->rows * args->norm_in.chunks), MOMENTS);
        assert_rows_hold(floats(args->gain_weight_sums, args->weights.rows), GAIN_WEIGHT_SUMS);
    }
}

void fv_cuda_gemm_sm90(fv_stream *s, const fv_gemm_args *args, fv_sm90_tiling tiling)
{
    assert_true(tiling.rows <= fv_sm90_most_rows(args->weights.format != FV_WEIGHTS_FLOAT));
    fake_kernels.sm90_tiling = tiling;
    gemm(s, "gemm_sm90", args);
}

void fv_cuda_gemm_sm80(fv_stream *s, const fv_gemm_args *args, fv_sm80_tiling tiling)
{
    assert_int_not_equal(args->weights.format, FV_WEIGHTS_FP8);
    assert_int_not_equal(args->call.out.dtype, FV_F32);
    fake_kernels.sm80_tiling = tiling;
    gemm(s, "gemm_sm80", args);
}

struct fv_cublaslt {
    int matmuls;
};

struct fv_matmul {
    fv_cublaslt *lt;
    const void *bias;
    bool gelu;
};

fv_cublaslt *fv_cublaslt_open(fovea_error *err)
{
    return fv_cuda_new(sizeof(fv_cublaslt), err);
}

void fv_cublaslt_close(fv_cublaslt *lt)
{
    assert_true(!lt || !lt->matmuls);
    free(lt);
}

fv_matmul *fv_matmul_create(fv_cublaslt *lt, fv_dtype dtype, const fv_operand *weights, const void *bias,
                            bool gelu, fovea_error *err)
{
    assert_true(bias ? dtype != FV_F32 && !weights->scales : !gelu);
    assert_int_not_equal(weights->format, FV_WEIGHTS_INT8);
    if (weights->scales)
        assert_int_equal(((size_t)weights->rows | weights->row_bytes) % 16, 0);
    fv_matmul *matmul = fv_cuda_new(sizeof *matmul, err);
    *matmul = (fv_matmul){lt, bias, gelu};
    lt->matmuls++;
    return matmul;
}

void fv_matmul_destroy(fv_matmul *matmul)
{
    if (matmul)
        matmul->lt->matmuls--;
    free(matmul);
}

void fv_matmul_run(fv_stream *s, const fv_matmul *matmul, const fv_operand *weights, const fv_operand *in,
                   const fv_matrix *out, bool accumulate)
{
    log_launch(s, "matmul");
    fake_kernels.matmul.bias = matmul->bias;
    fake_kernels.matmul.gelu = matmul->gelu;
    fake_kernels.matmul.accumulate = accumulate;
    assert_true(out->rows == in->rows && out->cols == weights->rows);
    if (accumulate)
        assert_rows_hold(fv_operand_of(out), ACTIVATIONS);
    fill_rows(fv_operand_of(out), PRODUCTS);
    read_operands(weights, in, false);
    if (matmul->bias)
        assert_rows_hold(array(matmul->bias, weights->rows, fv_dtype_size(out->dtype)), BIAS);
}

void fv_cuda_epilogue_pass(fv_stream *s, const fv_epilogue_args *args)
{
    log_launch(s, "epilogue");
    fake_kernels.epilogue = *args;
    const fv_operand out = fv_operand_of(&args->call.out);
    const int features = args->call.out.cols * (args->activation == FV_SWIGLU ? 2 : 1);
    assert_true(args->product.cols >= features);
    assert_rows_hold(fv_operand_of(&args->product), PRODUCTS);
    if (args->bias)
        assert_rows_hold(floats(args->bias, features), BIAS);
    if (args->bias && args->call.accumulate)
        assert_rows_hold(out, ACTIVATIONS);
    fill_rows(out, ACTIVATIONS);
}

/* ---- Attention ---- */

void fv_cuda_write(fv_stream *s, void *to, const void *from, size_t bytes)
{
    assert_int_equal(bytes % 4, 0);
    fv_cuda_copy(s, to, from, bytes);
}

cudaError_t fv_cuda_probe_kernels(struct cudaFuncAttributes *attributes)
{
    attributes->ptxVersion = fake_driver.compiled_for ? fake_driver.compiled_for : fake_driver.capability;
    return fake_driver.compiled_for < 0 ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

static void attend(fv_stream *s, const char *name, const fv_work_list *list, const fv_attention_args *args)
{
    log_launch(s, name);
    fake_kernels.work_list = *list;
    assert_int_equal(args->out.cols, list->heads * args->head_dim);
    assert_on_device(list->count, sizeof *list->count);
    assert_on_device(list->tiles, (size_t)*list->count * sizeof *list->tiles);
}

void fv_cuda_attention_f32(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    attend(s, "f32", list, args);
}

void fv_cuda_attention_sm80(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    attend(s, "sm80", list, args);
}

void fv_cuda_attention_sm90(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    attend(s, "sm90", list, args);
}

void fv_cuda_window_attention(fv_stream *s, const fv_window_args *args)
{
    log_launch(s, "windows");
    fake_kernels.windows = *args;
}
