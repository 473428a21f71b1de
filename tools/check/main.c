/* fovea-check: holds any back end to the reference, through the back-end table alone, and times it. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/module.h"
#include "tools/check/bench_shapes.h"
#include "tools/check/checks.h"

static const char USAGE[] =
    "Usage: fovea-check [OPTION]...\n"
    "Checks a back end's kernels against their plain C twins, or times them.\n\n"
    "  --device cpu|cuda           default: cpu\n"
    "  --precision fp32|fp16|bf16  default: all that the device has; with --bench, its usual one\n"
    "  --kernels NAME              scalar, avx2, avx512, amx, neon, cublas, sm80, sm80-small or sm90;\n"
    "                              default: all that run "
    "here\n"
    "  --threads N                 of the CPU back end\n"
    "  --only OP                   one line of the report, or all that start with OP-: resize, patchify,\n"
    "                              positions, norm, emit, linear, attention, graph, windows, probe, gather,\n"
    "                              nvfp4, quantized, int8. With --bench: attention, linear, patch, resize, "
    "windows,\n"
    "                              nvfp4, quantized, int8\n"
    "  --case N                    only the case that a failure called #N\n"
    "  --quick                     few and small cases, for sanitizers and emulators\n"
    "  --thorough                  on a CPU too, the many and large cases that a GPU gets\n"
    "  --bench [--json]            time instead of checking\n"
    "  --report                    describe the GPU, check it in bf16, and race its sets of kernels\n\n"
    "Exits with 0 if all passed, 1 if a check failed, and 2 if it could not run.\n";

typedef struct options {
    bool cuda, quick, thorough, bench, json, report;
    const char *precision, *kernels, *only;
    int threads, only_case;
} options;

typedef struct check {
    const char *name;
    void (*run)(trial *t);
    int trials[3]; /* by effort */
} check;

static const check CHECKS[] = {
    {"resize", check_resize, {2, 28, 28}},
    {"patchify", check_patchify, {7, 14, 14}},
    {"positions", check_positions, {5, 14, 14}},
    {"norm", check_norm, {15, 30, 45}},
    {"emit", check_output, {2, 4, 6}},
    {"linear-edges", check_linear_edges, {40, 232, 232}},
    {"linear-chains", check_linear_chains, {10, 40, 64}},
    {"linear-towers", check_linear_towers, {0, 17, 68}},
    {"attention", check_attention, {17, 40, 85}},
    {"graph", check_graph, {2, 2, 6}},
    {"linear-invariance", check_linear_invariance, {5, 17, 17}},
    {"attention-invariance", check_attention_invariance, {2, 7, 14}},
    {"attention-uniform", check_attention_uniform, {4, 11, 22}},
    {"resize-floats", check_resize_floats, {1, 8, 12}},
    {"windows-edges", check_windows_edges, {29, 116, 232}},
    {"windows-towers", check_windows_towers, {2, 10, 10}},
    {"probe", check_attention_pool, {3, 6, 12}},
    {"gather", check_gather, {4, 15, 18}},
    {"emit-encodings", check_output_encodings, {2, 4, 6}},
    {"nvfp4-values", check_nvfp4_values, {69, 138, 207}},
    {"quantized-edges", check_quantized_edges, {24, 120, 192}},
    {"quantized-towers", check_quantized_towers, {0, 6, 51}},
    {"quantized-invariance", check_quantized_invariance, {3, 12, 18}},
    {"nvfp4-huge", check_nvfp4_huge, {0, 0, 2}},
    {"int8-edges", check_int8_edges, {24, 116, 232}},
    {"int8-chains", check_int8_chains, {3, 16, 40}},
    {"int8-towers", check_int8_towers, {0, 6, 34}},
    {"int8-invariance", check_int8_invariance, {2, 8, 17}},
    {"int8-nans", check_int8_nans, {6, 18, 18}},
    {"int8-long", check_int8_long, {1, 1, 1}},
};

typedef struct kernel_set {
    const char *name;
    bool smallest_card; /* sm80, with the tiles and the stages that a small card would get */
} kernel_set;

#ifdef __aarch64__
static const kernel_set CPU_SETS[] = {{.name = "scalar"}, {.name = "neon"}, {0}};
#else
static const kernel_set CPU_SETS[] = {
    {.name = "scalar"}, {.name = "avx2"}, {.name = "avx512"}, {.name = "amx"}, {0}};
#endif
static const kernel_set CUDA_SETS[] = {
    {.name = "cublas"}, {.name = "sm80"}, {"sm80-small", true}, {.name = "sm90"}, {0}};

static int parse_count(const char *flag, const char *text)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > 1024)
        die("%s takes a number from 0 to 1024, not '%s'", flag, text);
    return (int)value;
}

static options parse_options(int argc, char **argv)
{
    static const struct option flags[] = {
        {"device", required_argument, NULL, 'd'},
        {"precision", required_argument, NULL, 'p'},
        {"kernels", required_argument, NULL, 'k'},
        {"threads", required_argument, NULL, 't'},
        {"only", required_argument, NULL, 'o'},
        {"case", required_argument, NULL, 'c'},
        {"quick", no_argument, NULL, 'q'},
        {"thorough", no_argument, NULL, 'T'},
        {"bench", no_argument, NULL, 'b'},
        {"json", no_argument, NULL, 'j'},
        {"report", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    options o = {.only_case = -1};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        switch (flag) {
        case 'd':
            o.cuda = !strcmp(optarg, "cuda");
            if (!o.cuda && strcmp(optarg, "cpu") != 0)
                die("--device takes cpu or cuda, not '%s'", optarg);
            break;
        case 'p': o.precision = optarg; break;
        case 'k': o.kernels = optarg; break;
        case 't': o.threads = parse_count("--threads", optarg); break;
        case 'o': o.only = optarg; break;
        case 'c': o.only_case = parse_count("--case", optarg); break;
        case 'q': o.quick = true; break;
        case 'T': o.thorough = true; break;
        case 'b': o.bench = true; break;
        case 'j': o.json = true; break;
        case 'r': o.report = true; break;
        case 'h': fputs(USAGE, stdout); exit(0);
        default: die("see --help");
        }
    }
    if (optind < argc)
        die("unexpected argument '%s': see --help", argv[optind]);
    if (o.report && (o.bench || o.json || o.only || o.kernels || o.precision || o.quick))
        die("--report chooses what to run, and takes no other option");
    o.cuda |= o.report;
    if ((o.bench || o.report) && !o.precision)
        o.precision = fv_precision_name(o.cuda ? FV_BF16 : FV_F32);
    return o;
}

static bool open_target(target *to, const char *name, const fv_backend_ops *ops,
                        const fv_backend_options *wanted, fovea_error *err)
{
    *to = (target){.name = name, .backend = ops->open(wanted, err)};
    if (to->backend && !(to->stream = ops->stream_create(to->backend, err)))
        die("%s", err->message);
    return to->backend != NULL;
}

static void close_target(target *t)
{
    const fv_backend_ops *ops = t->backend->ops;
    ops->free(t->backend, FV_MEMORY_DEVICE, t->arena);
    ops->stream_destroy(t->stream);
    ops->close(t->backend);
}

/* Opens every wanted kernel set that the device has in one precision, and says why not for the others. */
static int open_targets(const options *o, const fv_backend_ops *ops, fv_dtype precision, target *targets)
{
    int count = 0;
    for (const kernel_set *set = o->cuda ? CUDA_SETS : CPU_SETS; set->name; set++) {
        if (o->kernels ? strcmp(o->kernels, set->name) != 0 : o->bench && set->smallest_card)
            continue;
        /* Three threads divide the work unevenly, and the twin's 16 make the tasks as small as they get. */
        fv_backend_options wanted = {0, precision, o->threads || o->bench ? o->threads : 3,
                                     set->smallest_card ? "sm80" : set->name, set->smallest_card};
        target *t = &targets[count];
        fovea_error err;
        if (!open_target(t, set->name, ops, &wanted, &err)) {
            if (err.status == FOVEA_INTERNAL)
                die("%s", err.message);
            fprintf(stderr, "skipping %s %s: %s\n", set->name, fv_precision_name(precision), err.message);
            continue;
        }
        if (!o->kernels && !set->smallest_card && strcmp(t->backend->kernels, set->name) != 0) {
            close_target(t); /* in this precision, it is another name for a set that is checked anyway */
            continue;
        }
        wanted.threads = 16;
        if (!o->cuda && !o->bench && !open_target(t->twin = t + MAX_TARGETS, set->name, ops, &wanted, &err))
            die("%s", err.message);
        if (o->cuda && !o->quick && !(t->arena = ops->alloc(t->backend, FV_MEMORY_DEVICE, ARENA_BYTES, &err)))
            die("%s", err.message);
        count++;
    }
    return count;
}

typedef struct check_run {
    const check *check;
    const trial *blank;
    int only_case;
} check_run;

static void run_trial(void *context, int index, int worker)
{
    const check_run *run = context;
    (void)worker;
    if (run->only_case >= 0 && index != run->only_case)
        return;
    trial t = *run->blank;
    t.index = index;
    t.random = (uint64_t)(run->check - CHECKS) << 32 | (uint64_t)index;
    run->check->run(&t);
    end_trial(&t);
}

static bool selected(const check *c, const char *only)
{
    const size_t length = only ? strlen(only) : 0;
    return !only || (!strncmp(c->name, only, length) && (c->name[length] == 0 || c->name[length] == '-'));
}

typedef struct tally {
    int trials, failures;
} tally;

static void take_scores(const trial *blank, tally *total)
{
    for (target *t = blank->targets; t < blank->targets + blank->target_count; t++) {
        total->trials += t->trials;
        total->failures += t->failures;
        t->trials = t->failures = 0;
        t->worst = 0;
    }
}

static void run_check(const check *c, const trial *blank, fv_pool *pool, int only_case)
{
    const double start = fv_now_ms();
    fv_pool_run(pool, c->trials[blank->effort], run_trial, &(check_run){c, blank, only_case});
    int trials = 0;
    for (int i = 0; i < blank->target_count; i++)
        trials += blank->targets[i].trials;
    if (!trials)
        return;
    printf("%-21s%s %5.1f s", c->name, fv_precision_name(blank->precision), (fv_now_ms() - start) / 1e3);
    for (const target *t = blank->targets; t < blank->targets + blank->target_count; t++) {
        if (t->failures || t->broken)
            printf(" | %s FAILED %d of %d%s", t->name, t->failures, t->trials,
                   t->broken ? ", device lost" : "");
        else
            printf(" | %s ok %3d, %3.0f%% of bound", t->name, t->trials, 100 * t->worst);
    }
    putchar('\n');
    fflush(stdout);
}

static void run_precision(const options *o, const fv_backend_ops *ops, fv_dtype precision, fv_pool *pool,
                          tally *total)
{
    target targets[2 * MAX_TARGETS]; /* twins come second */
    const int count = open_targets(o, ops, precision, targets);
    if (!count)
        return;
    const trial blank = {.effort = o->quick                 ? EFFORT_QUICK
                                   : o->cuda || o->thorough ? EFFORT_GPU
                                                            : EFFORT_CPU,
                         .timed = o->bench,
                         .precision = precision,
                         .activations = targets->backend->activations,
                         .targets = targets,
                         .target_count = count};
    if (o->bench) {
        const bench b = {&blank, pool, o->json, NULL};
        o->report ? race_kernel_sets(&b) : run_benchmarks(&b, o->only);
        take_scores(&blank, total);
    }
    for (const check *c = CHECKS; !o->bench && c < CHECKS + FV_COUNT(CHECKS); c++) {
        if (selected(c, o->only))
            run_check(c, &blank, pool, o->only_case);
        take_scores(&blank, total);
    }
    for (int i = 0; i < count; i++) {
        if (targets[i].twin)
            close_target(targets[i].twin);
        close_target(&targets[i]);
    }
}

static void describe_gpu(const fv_backend_ops *ops)
{
    fovea_error err;
    fv_backend *b = ops->open(&(fv_backend_options){.precision = FV_BF16}, &err);
    if (!b)
        die("%s", err.message);
    printf("fovea %s on %s: %s\nIts default kernels are %s.\n\n", FOVEA_VERSION, b->name, b->details,
           b->kernels);
    ops->close(b);
}

int main(int argc, char **argv)
{
    const options o = parse_options(argc, argv);
    const void *ops = &fv_cpu_backend;
    fovea_error err;
    fv_pool *pool = fv_pool_create(0, &err);
    if (!pool ||
        !open_target(&reference, "reference", &fv_reference_backend, &(fv_backend_options){0}, &err) ||
        (o.cuda && fv_module_load("cuda", FV_BACKEND_VERSION, &ops, &err) != FOVEA_OK))
        die("%s", err.message);

    if (o.report)
        describe_gpu(ops);
    tally total = {0};
    for (int precision = FV_BF16; precision >= FV_F32; precision--)
        if (!o.precision || !strcmp(o.precision, fv_precision_name(precision)))
            run_precision(&o, ops, precision, pool, &total);
    const tally checked = total;
    if (o.report) {
        putchar('\n');
        run_precision(&(options){.cuda = true, .bench = true, .report = true}, ops, FV_BF16, pool, &total);
    }
    close_target(&reference);
    fv_pool_destroy(pool);
    if (!total.trials)
        die("nothing ran: no such device, precision, kernels, operation or case (see --help)");
    if (!o.bench)
        printf("%d of %d cases passed\n", checked.trials - checked.failures, checked.trials);
    return total.failures ? 1 : 0;
}
