/* What each instruction set provides: functions that do one thread's share of an operation. The sources in
 * simd/ are compiled once per set, with FV_ISA as its name. */
#ifndef FV_KERNELS_CPU_KERNELS_H
#define FV_KERNELS_CPU_KERNELS_H

#include "kernels/host/host.h"

typedef struct fv_range {
    int first, count;
} fv_range;

/* Cuts `total` items into `shares` nearly equal runs of whole `unit`s, and returns run number `index`. */
static inline fv_range fv_share(int total, int unit, int shares, int index)
{
    const int64_t units = FV_DIV_UP(total, unit);
    const int first = (int)(units * index / shares) * unit, end = (int)(units * (index + 1) / shares) * unit;
    return (fv_range){first, FV_MIN(end, total) - first};
}

/* ---- Linear layers ---- */

enum {
    FV_BLOCK_ROWS = 288, /* the most that one task takes, unless in INT8; a multiple of every tile's height */
    FV_BLOCK_COLS = 1536, /* likewise */
    FV_MAX_TILE_COLS = 64,
    FV_MAX_PASS_WORDS = 512, /* of an input row in one pass; a word is one fp32 or two bf16 */
    FV_PACKED_SKEW = 16,     /* spare words between packed rows, to spread them over L1's sets */
    FV_DEPTH_GROUP = 16,     /* inputs whose weights are stored together */
    FV_MAX_INT8_DEPTH = 1 << 15,
};

typedef struct fv_gemm_kernel fv_gemm_kernel;

/* The CPU's fv_linear. The GEMM takes the inputs in passes of `step`, and the columns in tiles. The weights
 * lie in the order in which it reads them:
 *
 *     [pass][tile of columns][group of FV_DEPTH_GROUP inputs][word][column]
 *
 * The weights of one pass and one tile are a panel. A word is 32 bits, and holds one column's weights for as
 * many successive inputs as fit. In NVFP4, each group ends with a scale byte for each column. With SwiGLU,
 * the columns alternate between a vector of gates and the vector of the values that they gate. An INT8 layer
 * has one pass. */
typedef struct fv_cpu_layer {
    const fv_gemm_kernel *kernel;
    int inputs;      /* padded to FV_COLUMN_MULTIPLE */
    int depth, step; /* the inputs padded to the kernel's unit, and how many each pass but the last takes */
    int cols;        /* before gating, padded to whole tiles */
    int group_bytes; /* of one column in one group */
    fv_norm norm;
    fv_activation activation;
    fv_weight_format format;
    bool fake_inputs;
    size_t bytes;
    uint8_t *weights;
    float *bias, *scales; /* by column; only quantized weights are scaled */
    int32_t *corrections; /* INT8, by column: what cancels the kernel's `input_offset` */
} fv_cpu_layer;

static inline uint8_t *fv_panel(const fv_cpu_layer *layer, int pass_start, int col)
{
    const size_t depth = FV_MIN(layer->step, layer->depth - pass_start);
    return layer->weights +
           ((size_t)pass_start * layer->cols + col * depth) / FV_DEPTH_GROUP * layer->group_bytes;
}

typedef union fv_gemm_scratch {
    struct {
        float packed[FV_BLOCK_ROWS * (FV_MAX_PASS_WORDS + FV_PACKED_SKEW)];
        float expanded[FV_MAX_PASS_WORDS * FV_MAX_TILE_COLS]; /* a panel of quantized weights */
        float partial[FV_BLOCK_ROWS * FV_BLOCK_COLS];         /* sums between passes, tile after tile */
    };
    float rotated[FV_MAX_INT8_DEPTH]; /* a row on its way to INT8 */
} fv_gemm_scratch;

enum { FV_INT8_ROWS = 3072, FV_INT8_BYTES = 3 << 20 };

/* An INT8 layer's input, which is quantized once for all threads. The codes lie in the order in which the
 * GEMM reads them: [tile of rows][64 inputs][row][input]. */
typedef struct fv_int8_rows {
    uint8_t codes[FV_INT8_BYTES];
    float scales[FV_INT8_ROWS];
} fv_int8_rows;

typedef struct fv_gemm_call {
    const fv_cpu_layer *layer;
    const fv_linear_args *args;
    fv_int8_rows *quantized;
} fv_gemm_call;

/* Ranges start at whole tiles. */
struct fv_gemm_kernel {
    fv_dtype operands; /* unless they are INT8 */
    int lanes, tile_rows, tile_cols;
    int block_rows;             /* the most whose packed inputs stay in L2; unused in INT8 */
    int depth_unit, pass_depth; /* both in inputs */
    int speed;                  /* its rate of multiplying, relative to the fp32 kernel's */
    int input_offset;           /* added to INT8 inputs, for instructions that take them unsigned */
    /* Only in INT8: fills in some rows of `quantized`. All must be done before any block runs. */
    void (*quantize)(const fv_gemm_call *call, fv_range rows, fv_gemm_scratch *scratch);
    void (*run)(const fv_gemm_call *call, fv_range rows, fv_range cols, fv_gemm_scratch *scratch);
};

/* ---- Attention ---- */

enum {
    FV_BLOCK_QUERIES = 576, /* the most that one task takes; a multiple of every tile's width */
    FV_BLOCK_KEYS = 96,
    FV_MAX_QUERY_TILE = 48,
    /* Floats from one key or value in the scratch to the next. An odd number of cache lines spreads a column
     * over all sets of the cache. */
    FV_KEY_PITCH = FV_MAX_HEAD_DIM + 16,
};

typedef struct fv_attention_scratch {
    float queries[FV_BLOCK_QUERIES * FV_MAX_HEAD_DIM], sums[FV_BLOCK_QUERIES * FV_MAX_HEAD_DIM];
    float highest[FV_BLOCK_QUERIES], total[FV_BLOCK_QUERIES];
    float keys[FV_BLOCK_KEYS * FV_KEY_PITCH], values[FV_BLOCK_KEYS * FV_KEY_PITCH];
    float scores[FV_BLOCK_KEYS * FV_MAX_QUERY_TILE];
    float bias[FV_MAX_WINDOW * (FV_MAX_WINDOW + FV_MAX_QUERY_TILE)]; /* a window's, transposed */
} fv_attention_scratch;

/* How many heads use bias number `bias_head`. Without a bias, all heads count as using number 0. */
static inline int fv_heads_sharing(const fv_window_args *args, int bias_head)
{
    return args->bias ? FV_DIV_UP(args->heads - bias_head, args->bias_heads) : args->heads;
}

typedef struct fv_attention_kernel {
    int lanes, tile_queries;
    /* `queries` are counted from the span's first row. */
    void (*run)(const fv_attention_args *args, fv_span span, int head, fv_range queries,
                fv_attention_scratch *scratch);
    /* An item is one head of one window. Items count the first window's heads that use this bias, then the
     * second window's, and so on. */
    void (*window_attention)(const fv_window_args *args, int bias_head, fv_range items,
                             fv_attention_scratch *scratch);
} fv_attention_kernel;

/* ---- Resizing: lines of RGB, in the order in which they are stored ---- */

enum {
    FV_LINE_GROUP = 4, /* lines that are filtered together */
    FV_TAP_GROUP = 4,  /* taps that are applied together */
    FV_LINE_SLACK = 16 /* bytes past a line's end that filtering may read, or write */
};

typedef struct fv_resize_kernel {
    /* Writes the RGB of stored row `y`, and perhaps the slack. `pixels.first` is even. */
    void (*convert)(const fv_pixels *source, int y, fv_range pixels, uint8_t *out);
    /* Resamples along the lines. The taps' count and width are multiples of FV_TAP_GROUP. */
    void (*filter)(const uint8_t *const in[FV_LINE_GROUP], const fv_taps *taps,
                   uint8_t *const out[FV_LINE_GROUP]);
    /* Writes the weighted sum of an even number of lines, without touching the slack. */
    void (*blend)(const uint8_t *const *lines, const int16_t *weights, int count, int shift, size_t bytes,
                  uint8_t *out);
} fv_resize_kernel;

/* ---- Rows, in place or not ---- */

typedef void fv_norm_kernel(const fv_norm *norm, const float *in, float *out, int cols);
typedef void fv_nvfp4_kernel(fv_dtype dtype, const void *in, void *out, size_t count, float amax);

/* ---- Sets ---- */

typedef struct fv_cpu_kernels {
    const char *name;
    const fv_gemm_kernel *gemm;
    const fv_attention_kernel *attention;
    const fv_resize_kernel *resize;
    fv_norm_kernel *norm;
    fv_nvfp4_kernel *fake_nvfp4;
} fv_cpu_kernels;

/* The set called `name`, or the fastest if that is null. Fails if this CPU cannot run it. */
const fv_cpu_kernels *fv_select_kernels(const char *name, fv_dtype precision, fovea_error *err);
/* The fastest INT8 GEMM that belongs to a set and runs on this CPU. */
const fv_gemm_kernel *fv_select_int8(const fv_cpu_kernels *set);

#define FV_DECLARE_KERNELS(isa)                                    \
    extern const fv_gemm_kernel fv_gemm_##isa, fv_int8_gemm_##isa; \
    extern const fv_attention_kernel fv_attention_##isa;           \
    extern const fv_resize_kernel fv_resize_##isa;                 \
    fv_norm_kernel fv_norm_##isa;                                  \
    fv_nvfp4_kernel fv_fake_nvfp4_##isa

FV_DECLARE_KERNELS(scalar);
FV_DECLARE_KERNELS(avx2);
FV_DECLARE_KERNELS(avx512);
FV_DECLARE_KERNELS(neon);
extern const fv_gemm_kernel fv_gemm_avx512_bf16, fv_gemm_amx;
extern const fv_gemm_kernel fv_int8_gemm_avx2_vnni, fv_int8_gemm_avx512_vnni, fv_int8_gemm_amx,
    fv_int8_gemm_neon_dot;

#define FV_JOIN_(name, isa) name##_##isa
#define FV_JOIN(name, isa) FV_JOIN_(name, isa)
#define FV_FOR_ISA(name) FV_JOIN(name, FV_ISA)

#endif
