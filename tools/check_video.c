/* fovea-check-video: holds the GPU's video decoder to the host's, through the whole engine. */
#include <fovea/fovea.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char USAGE[] =
    "Usage: fovea-check-video --model M [--damaged N] FILE...\n"
    "Embeds each video with video_decoder nvdec and with ffmpeg, at several rates, and compares the "
    "bytes.\n\n"
    "  --damaged N   also count the answers for N copies with 1 bit, 16 bytes or 512 bytes changed\n\n"
    "Exits with 0 if the files as given agree, 1 if they do not, and 2 if it could not run.\n";

enum { HOST, DEVICE, AT_ONCE = 16, LONGEST_BURST = 512 };
typedef enum verdict { EQUAL, BOTH_REFUSE, ONE_REFUSES, UNEQUAL, VERDICTS } verdict;

static fovea_engine *engines[2];

static _Noreturn void die(const char *subject, const char *message)
{
    fprintf(stderr, "fovea-check-video: %s: %s\n", subject, message);
    exit(2);
}

static fovea_payload read_file(const char *path)
{
    struct stat about;
    FILE *file = stat(path, &about) == 0 ? fopen(path, "rbe") : NULL;
    uint8_t *data = file ? malloc((size_t)about.st_size + 1) : NULL;
    if (!data || fread(data, 1, (size_t)about.st_size, file) != (size_t)about.st_size)
        die(path, "cannot read it");
    fclose(file);
    return (fovea_payload){data, (size_t)about.st_size};
}

static verdict judge(const fovea_result *a, const fovea_result *b)
{
    if (a->error.status || b->error.status)
        return a->error.status == b->error.status ? BOTH_REFUSE : ONE_REFUSES;
    return a->bytes == b->bytes && memcmp(a->data, b->data, a->bytes) == 0 ? EQUAL : UNEQUAL;
}

static void compare(const fovea_item *items, size_t count, int tally[VERDICTS])
{
    fovea_job *jobs[2];
    fovea_error err;
    for (int i = HOST; i <= DEVICE; i++)
        if (fovea_embed(engines[i], &(fovea_request){.items = items, .item_count = count}, &jobs[i], &err))
            die("embedding", err.message);
    for (size_t i = 0; i < count; i++)
        tally[judge(&jobs[HOST]->results[i], &jobs[DEVICE]->results[i])]++;
    fovea_job_free(jobs[HOST]);
    fovea_job_free(jobs[DEVICE]);
}

static void print_tally(const char *path, const char *what, const int tally[VERDICTS])
{
    printf("%s, %s: %d equal, %d refused by both, %d refused by one, %d unequal\n", path, what, tally[EQUAL],
           tally[BOTH_REFUSE], tally[ONE_REFUSES], tally[UNEQUAL]);
}

static bool check_whole(const char *path, const fovea_payload *file)
{
    static const double rates[] = {0.5, 2, 7, 30};
    const uint64_t before = fovea_statistics(engines[DEVICE]).device_frames;
    int tally[VERDICTS] = {0};
    for (size_t i = 0; i < sizeof rates / sizeof *rates; i++)
        compare(&(fovea_item){FOVEA_ITEM_VIDEO, file, 1, .fps = rates[i]}, 1, tally);
    char what[64];
    snprintf(what, sizeof what, "%d frames on the GPU",
             (int)(fovea_statistics(engines[DEVICE]).device_frames - before));
    print_tally(path, what, tally);
    return !tally[ONE_REFUSES] && !tally[UNEQUAL];
}

static fovea_payload damaged_copy(const fovea_payload *file, unsigned seed)
{
    unsigned short state[3] = {(unsigned short)seed, (unsigned short)(seed >> 16), 1};
    uint8_t *copy = malloc(file->bytes);
    if (!copy)
        die("copying a file", "out of memory");
    memcpy(copy, file->data, file->bytes);
    uint8_t *at = copy + (size_t)nrand48(state) % (file->bytes - LONGEST_BURST);
    *at ^= (uint8_t)(1 << nrand48(state) % 8);
    for (int i = 1; i < (int[]){1, 16, LONGEST_BURST}[seed % 3]; i++)
        at[i] = (uint8_t)nrand48(state);
    return (fovea_payload){copy, file->bytes};
}

static void count_damaged(const char *path, const fovea_payload *file, unsigned count)
{
    int tally[VERDICTS] = {0};
    for (unsigned done = 0; done < count;) {
        fovea_payload copies[AT_ONCE];
        fovea_item items[AT_ONCE];
        size_t taken = 0;
        for (; taken < AT_ONCE && done < count; taken++) {
            copies[taken] = damaged_copy(file, done++);
            items[taken] = (fovea_item){FOVEA_ITEM_VIDEO, &copies[taken], 1, .fps = 6};
        }
        compare(items, taken, tally);
        while (taken)
            free((void *)copies[--taken].data);
    }
    print_tally(path, "damaged", tally);
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {{"model", required_argument, NULL, 'm'},
                                          {"damaged", required_argument, NULL, 'n'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    fovea_options options = {.device = "cuda"};
    long damaged = 0;
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        char *end;
        if (flag == 'm')
            options.model = optarg;
        if (flag == 'n' && ((damaged = strtol(optarg, &end, 10)) < 1 || damaged > 1000000 || *end))
            die(optarg, "--damaged takes a number from 1 to 1000000");
        if (flag == 'h' || flag == '?') {
            fputs(USAGE, flag == 'h' ? stdout : stderr);
            return flag == 'h' ? 0 : 2;
        }
    }
    if (optind == argc)
        die("no files", "name at least one video");

    fovea_error err;
    for (int i = HOST; i <= DEVICE; i++) {
        options.video_decoder = i == HOST ? "ffmpeg" : "nvdec";
        if (fovea_open(&options, &engines[i], &err) != FOVEA_OK)
            die(options.video_decoder, err.message);
    }
    bool passed = true;
    for (int i = optind; i < argc; i++) {
        const fovea_payload file = read_file(argv[i]);
        passed &= check_whole(argv[i], &file);
        if (damaged && file.bytes > LONGEST_BURST)
            count_damaged(argv[i], &file, (unsigned)damaged);
        fflush(stdout);
        free((void *)file.data);
    }
    fovea_close(engines[HOST]);
    fovea_close(engines[DEVICE]);
    return passed ? 0 : 1;
}
