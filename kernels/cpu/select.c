/* Chooses the kernels when the back end opens, so that one build runs on any CPU of its architecture. */
#include <string.h>

#include "kernels/cpu/features.h"
#include "kernels/cpu/kernels.h"

typedef struct set_candidate {
    bool (*runs_here)(void); /* null for always */
    fv_cpu_kernels set;
} set_candidate;

#define ALL_BUT_GEMM(isa) &fv_attention_##isa, &fv_resize_##isa, fv_norm_##isa, fv_fake_nvfp4_##isa

/* The fastest first. */
static const set_candidate CANDIDATES[] = {
#if defined(__x86_64__)
    {fv_has_amx, {"amx", &fv_gemm_amx, ALL_BUT_GEMM(avx512)}},
    {fv_has_amx, {"amx", &fv_gemm_avx512, ALL_BUT_GEMM(avx512)}}, /* in fp32, only INT8 layers use AMX */
    {fv_has_avx512_bf16, {"avx512", &fv_gemm_avx512_bf16, ALL_BUT_GEMM(avx512)}},
    {fv_has_avx512, {"avx512", &fv_gemm_avx512, ALL_BUT_GEMM(avx512)}},
    {fv_has_avx2, {"avx2", &fv_gemm_avx2, ALL_BUT_GEMM(avx2)}},
#elif defined(__aarch64__)
    {NULL, {"neon", &fv_gemm_neon, ALL_BUT_GEMM(neon)}},
#endif
    {NULL, {"scalar", &fv_gemm_scalar, ALL_BUT_GEMM(scalar)}},
};

typedef struct int8_candidate {
    const char *set;
    bool (*runs_here)(void); /* null for wherever the set does */
    const fv_gemm_kernel *kernel;
} int8_candidate;

/* The fastest of each set first. A set's kernels have vectors of one width, so they give the same bits. */
static const int8_candidate INT8_CANDIDATES[] = {
#if defined(__x86_64__)
    {"amx", NULL, &fv_int8_gemm_amx},       {"avx512", fv_has_avx512_vnni, &fv_int8_gemm_avx512_vnni},
    {"avx512", NULL, &fv_int8_gemm_avx512}, {"avx2", fv_has_avx2_vnni, &fv_int8_gemm_avx2_vnni},
    {"avx2", NULL, &fv_int8_gemm_avx2},
#elif defined(__aarch64__)
    {"neon", fv_has_neon_dot, &fv_int8_gemm_neon_dot},
    {"neon", NULL, &fv_int8_gemm_neon},
#endif
    {"scalar", NULL, &fv_int8_gemm_scalar},
};

const fv_gemm_kernel *fv_select_int8(const fv_cpu_kernels *set)
{
    const int8_candidate *c = INT8_CANDIDATES;
    while (strcmp(c->set, set->name) != 0 || (c->runs_here && !c->runs_here()))
        c++;
    return c->kernel;
}

static const fv_cpu_kernels *find(const char *name, fv_dtype precision)
{
    for (const set_candidate *c = CANDIDATES; c < CANDIDATES + FV_COUNT(CANDIDATES); c++)
        if (c->set.gemm->operands == precision && (!name || !strcmp(name, c->set.name)) &&
            (!c->runs_here || c->runs_here()))
            return &c->set;
    return NULL;
}

const fv_cpu_kernels *fv_select_kernels(const char *name, fv_dtype precision, fovea_error *err)
{
    const fv_cpu_kernels *set = find(name, precision);
    if (set)
        return set;
    const fv_cpu_kernels *fastest = find(NULL, precision);
    if (fastest)
        fv_error_set(err, FOVEA_UNSUPPORTED,
                     "this CPU cannot run kernels called '%s' in %s: its fastest are '%s'", name,
                     fv_precision_name(precision), fastest->name);
    else if (precision == FV_BF16)
        fv_error_set(err, FOVEA_UNSUPPORTED,
                     "precision bf16 needs AVX-512 BF16 or AMX, which this CPU lacks: use fp32");
    else
        fv_error_set(err, FOVEA_UNSUPPORTED, "precision fp16 needs a GPU: on a CPU, use fp32");
    return NULL;
}
