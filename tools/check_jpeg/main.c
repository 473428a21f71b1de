/* fovea-check-jpeg: holds a device's JPEG decoder to libjpeg-turbo. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/module.h"
#include "tools/check_jpeg/seeded.h"

static const char USAGE[] =
    "Usage: fovea-check-jpeg [--cuda] [--count N] [FILE]...\n"
    "Compares the pixels of the GPU's JPEG decoder, or of its C twin, with libjpeg-turbo's.\n\n"
    "  --cuda      check the GPU\n"
    "  --count N   without files, make N seeded ones and a damaged copy of each; default: 2000\n\n"
    "Exits with 0 if all passed, 1 if a check failed, and 2 if it could not run.\n";

static const char *const OUTCOME_NAMES[] = {"equal", "left to the host", "returned to the host", "WRONG"};

typedef struct tally {
    int of[OUTCOMES];
} tally;

static _Noreturn void die(const char *subject, const char *message)
{
    fprintf(stderr, "fovea-check-jpeg: %s: %s\n", subject, message);
    exit(2);
}

static void compare(fv_backend *backend, jpeg_case *cases, int count, double *ms)
{
    fovea_error err;
    if (compare_jpegs(backend, cases, count, ms, &err) != FOVEA_OK)
        die(backend->name, err.message);
}

static void print_tally(const char *what, const tally *t)
{
    printf("%s:", what);
    for (int i = 0; i < OUTCOMES; i++)
        printf(" %d %s%s", t->of[i], OUTCOME_NAMES[i], i + 1 < OUTCOMES ? "," : "\n");
}

/* Whole and damaged files take turns in a batch, so that each would show if another harmed it. */
static bool check_seeded(fv_backend *backend, int count)
{
    tally tallies[2] = {0}; /* whole, and damaged */
    for (int first = 0; first < 2 * count; first += MAX_CASES) {
        jpeg_case cases[MAX_CASES];
        const int taken = FV_MIN(MAX_CASES, 2 * count - first);
        for (int i = 0; i < taken; i++) {
            cases[i] = seeded_jpeg((unsigned)(first + i) / 2);
            if (i % 2)
                damage_jpeg(&cases[i], (unsigned)(first + i) / 2);
        }
        compare(backend, cases, taken, NULL);
        for (int i = 0; i < taken; i++) {
            tallies[i % 2].of[cases[i].outcome]++;
            if (cases[i].outcome == OUTCOME_WRONG)
                printf("seed %d%s: %s\n", (first + i) / 2, i % 2 ? ", damaged" : "", cases[i].fault);
            free(cases[i].file);
        }
    }
    print_tally("whole files", &tallies[0]);
    print_tally("damaged files", &tallies[1]);
    /* A decoder that gave up on everything would never be wrong. Noise at the highest qualities may beat it.
     */
    const bool takes_enough = tallies[0].of[OUTCOME_EQUAL] >= count - count / 50;
    if (!takes_enough)
        puts("under 98% of the whole files were decoded");
    return takes_enough && !tallies[0].of[OUTCOME_WRONG] && !tallies[1].of[OUTCOME_WRONG];
}

static jpeg_case read_file(const char *path)
{
    struct stat about;
    FILE *file = stat(path, &about) == 0 ? fopen(path, "rbe") : NULL;
    uint8_t *data = file ? malloc((size_t)about.st_size + 1) : NULL;
    if (!data || fread(data, 1, (size_t)about.st_size, file) != (size_t)about.st_size)
        die(path, "cannot read it");
    fclose(file);
    return (jpeg_case){.file = data, .bytes = (size_t)about.st_size};
}

static bool check_files(fv_backend *backend, char **paths, int count)
{
    tally total = {0};
    for (int i = 0; i < count; i++) {
        jpeg_case c = read_file(paths[i]);
        double ms;
        compare(backend, &c, 1, &ms);
        printf("%s: %s in %.2f ms %s\n", paths[i], OUTCOME_NAMES[c.outcome], ms, c.fault);
        total.of[c.outcome]++;
        free(c.file);
    }
    print_tally("files", &total);
    return !total.of[OUTCOME_WRONG];
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {{"cuda", no_argument, NULL, 'g'},
                                          {"count", required_argument, NULL, 'n'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    const void *table = &fv_reference_backend;
    long count = 2000;
    fovea_error err;
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        char *end;
        if (flag == 'g' && fv_module_load("cuda", FV_BACKEND_VERSION, &table, &err) != FOVEA_OK)
            die("--cuda", err.message);
        if (flag == 'n' && ((count = strtol(optarg, &end, 10)) < 1 || count > 1000000 || *end))
            die(optarg, "--count takes a number from 1 to 1000000");
        if (flag == 'h' || flag == '?') {
            fputs(USAGE, flag == 'h' ? stdout : stderr);
            return flag == 'h' ? 0 : 2;
        }
    }

    const fv_backend_ops *ops = table;
    fv_backend *backend = ops->open(&(fv_backend_options){.precision = FV_F32}, &err);
    if (!backend)
        die("opening the device", err.message);
    const bool passed = optind < argc ? check_files(backend, argv + optind, argc - optind)
                                      : check_seeded(backend, (int)count);
    ops->close(backend);
    return passed ? 0 : 1;
}
