/* Prints how much a video changes from one moment to the next, while the rest is still being encoded.
 *
 *     video facebook/dinov2-small clip.mp4
 */
#include <fcntl.h>
#include <fovea/fovea.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static fovea_payload map_file(const char *path)
{
    struct stat status;
    const int file = open(path, O_RDONLY);
    void *data = MAP_FAILED;
    if (file >= 0 && fstat(file, &status) == 0)
        data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        perror(path);
    if (file >= 0)
        close(file);
    return data == MAP_FAILED ? (fovea_payload){0} : (fovea_payload){data, (size_t)status.st_size};
}

/* Rows have unit length, so this is the mean cosine between each token and the one before it in time. */
static double similarity(const fovea_result *result, int patch)
{
    const size_t values = result->bytes / sizeof(float) / (size_t)result->grid_thw[0];
    const float *now = (const float *)result->data + (size_t)patch * values, *before = now - values;
    double sum = 0;
    for (size_t i = 0; i < values; i++)
        sum += now[i] * before[i];
    return sum * (double)result->shape[result->rank - 1] / (double)values;
}

static void on_part(void *user, fovea_job *job, const fovea_part *part)
{
    (void)user;
    const fovea_result *result = &job->results[part->item];
    for (int patch = part->first_patch; patch < part->first_patch + part->patches; patch++)
        if (patch > 0)
            printf("%8.2f s  %6.3f\n", result->timestamps[patch], similarity(result, patch));
}

static void on_done(void *user, fovea_job *job)
{
    (void)job;
    sem_post(user);
}

static fovea_error watch(fovea_engine *engine, fovea_payload file)
{
    const fovea_item item = {.type = FOVEA_ITEM_VIDEO, .payloads = &file, .payload_count = 1};
    const fovea_request request = {
        .items = &item, .item_count = 1, .output = FOVEA_OUTPUT_TOKENS, .normalize = true};
    fovea_job *job;
    fovea_error err;
    if (fovea_plan(engine, &request, &job, &err) != FOVEA_OK)
        return err;

    sem_t done;
    sem_init(&done, 0, 0);
    fovea_watch_parts(job, on_part);
    fovea_submit(job, on_done, &done);
    while (sem_wait(&done) != 0)
        continue;
    err = job->error.status ? job->error : job->results[0].error;
    fovea_job_free(job);
    return err;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL VIDEO\n", argv[0]);
        return 2;
    }
    fovea_engine *engine;
    fovea_error err;
    if (fovea_open(&(fovea_options){.model = argv[1]}, &engine, &err) == FOVEA_OK)
        err = watch(engine, map_file(argv[2]));
    if (err.status != FOVEA_OK)
        fprintf(stderr, "%s: %s\n", fovea_status_name(err.status), err.message);
    fovea_close(engine);
    return err.status != FOVEA_OK;
}
