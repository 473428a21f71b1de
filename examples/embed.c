/* Prints each picture's cosine similarity to the first.
 *
 *     embed facebook/dinov2-small a.jpg b.jpg c.png
 */
#include <fovea/fovea.h>
#include <stdio.h>
#include <stdlib.h>

/* A file that cannot be read gives an empty payload, which fails as an item of its own. */
static fovea_payload read_file(const char *path)
{
    fovea_payload payload = {0};
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        return payload;
    }
    const long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    void *data = size > 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)size) : NULL;
    if (data)
        payload = (fovea_payload){data, fread(data, 1, (size_t)size, file)};
    fclose(file);
    return payload;
}

static void print_similarities(const fovea_job *job, char **paths)
{
    const float *first = NULL;
    for (size_t i = 0; i < job->count; i++) {
        const fovea_result *result = &job->results[i];
        if (result->error.status != FOVEA_OK) {
            printf("failed  %s: %s\n", paths[i], result->error.message);
            continue;
        }
        const float *vector = result->data;
        first = first ? first : vector;
        double cosine = 0;
        for (int64_t k = 0; k < result->shape[0]; k++)
            cosine += first[k] * vector[k];
        printf("%6.3f  %s\n", cosine, paths[i]);
    }
}

static fovea_status compare(fovea_engine *engine, char **paths, size_t count, fovea_error *err)
{
    fovea_payload *files = calloc(count, sizeof *files);
    fovea_item *items = calloc(count, sizeof *items);
    if (!files || !items)
        abort();
    for (size_t i = 0; i < count; i++) {
        files[i] = read_file(paths[i]);
        items[i] = (fovea_item){.payloads = &files[i], .payload_count = 1};
    }

    const fovea_request request = {
        .items = items, .item_count = count, .output = FOVEA_OUTPUT_POOLED, .normalize = true};
    fovea_job *job;
    const fovea_status status = fovea_embed(engine, &request, &job, err);
    if (status == FOVEA_OK)
        print_similarities(job, paths);

    fovea_job_free(job);
    for (size_t i = 0; i < count; i++)
        free((void *)files[i].data);
    free(files);
    free(items);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: %s MODEL PICTURE...\n", argv[0]);
        return 2;
    }
    fovea_engine *engine;
    fovea_error err;
    fovea_status status = fovea_open(&(fovea_options){.model = argv[1]}, &engine, &err);
    if (status == FOVEA_OK)
        status = compare(engine, argv + 2, (size_t)argc - 2, &err);
    if (status != FOVEA_OK)
        fprintf(stderr, "%s: %s\n", fovea_status_name(status), err.message);
    fovea_close(engine);
    return status != FOVEA_OK;
}
