#include "server/http/vectors.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "protocol/encode.h"

/* A float of four bytes is written in at most 16 characters, such as "-1.23456789e-05,". */
unsigned fv_encoding_growth(fv_api_encoding encoding)
{
    return encoding == FV_ENCODING_FLOAT ? 4 : encoding == FV_ENCODING_BASE64 ? 2 : 1;
}

/* ---- One vector ---- */

/* A model that sees a video's frames one by one gives a vector for each, of which this is the mean. */
static const float *one_vector(const fovea_result *result, size_t dim, bool normalize, float *room)
{
    const float *rows = result->data;
    if (result->rank == 1)
        return rows;
    double squares = 0;
    for (size_t i = 0; i < dim; i++) {
        double sum = 0;
        for (size_t frame = 0; frame < (size_t)result->shape[0]; frame++)
            sum += rows[frame * dim + i];
        room[i] = (float)(sum / (double)result->shape[0]);
        squares += (double)room[i] * room[i];
    }
    for (size_t i = 0; normalize && squares > 0 && i < dim; i++)
        room[i] = (float)(room[i] / sqrt(squares));
    return room;
}

/* Nine digits give back every float exactly. */
static void write_floats(FILE *out, const float *vector, size_t dim)
{
    for (size_t i = 0; i < dim; i++)
        fprintf(out, "%c%.9g", i ? ',' : '[', vector[i]);
    fputc(']', out);
}

static void write_base64(FILE *out, const float *vector, size_t dim, fv_dtype dtype)
{
    enum { STRETCH = 3 * 64 }; /* values, so that only the last stretch is padded */
    unsigned char values[STRETCH * sizeof(float)];
    char text[sodium_base64_ENCODED_LEN(sizeof values, sodium_base64_VARIANT_ORIGINAL)];
    fputc('"', out);
    for (size_t at = 0; at < dim; at += STRETCH) {
        const size_t count = FV_MIN(dim - at, STRETCH);
        fv_from_floats(values, dtype, vector + at, count);
        fputs(sodium_bin2base64(text, sizeof text, values, count * fv_dtype_size(dtype),
                                sodium_base64_VARIANT_ORIGINAL),
              out);
    }
    fputc('"', out);
}

/* A bit for each value, set if it is positive. The first is a byte's highest, and each byte has `offset`
 * added. */
static void write_signs(FILE *out, const float *vector, size_t dim, int offset)
{
    for (size_t at = 0; at < dim; at += 8) {
        int byte = 0;
        for (size_t i = at; i < at + 8; i++)
            byte = byte << 1 | (i < dim && vector[i] > 0);
        fprintf(out, "%c%d", at ? ',' : '[', byte + offset);
    }
    fputc(']', out);
}

static void write_vector(FILE *out, const fv_body *body, const float *vector, size_t dim)
{
    switch (body->encoding) {
    case FV_ENCODING_FLOAT: write_floats(out, vector, dim); break;
    case FV_ENCODING_BASE64: write_base64(out, vector, dim, body->base64_dtype); break;
    case FV_ENCODING_BINARY: write_signs(out, vector, dim, INT8_MIN); break;
    case FV_ENCODING_UBINARY: write_signs(out, vector, dim, 0); break;
    }
}

/* ---- The reply ---- */

/* A picture's patches count as its tokens. */
static int64_t count_tokens(const fovea_job *job)
{
    int64_t tokens = 0;
    for (const fovea_result *result = job->results; result < job->results + job->count; result++)
        tokens +=
            result->text_tokens + (int64_t)result->grid_thw[0] * result->grid_thw[1] * result->grid_thw[2];
    return tokens;
}

/* `room` has space for one vector. */
static void write_reply(FILE *out, const fv_body *body, const fv_job_outcome *outcome, const char *model,
                        float *room)
{
    const fovea_job *job = fv_arrays_job(outcome->arrays);
    const size_t dim = (size_t)body->model->info->dim;
    fprintf(out, "{\"object\":\"list\",\"model\":%s,\"data\":[", model);
    for (size_t i = 0; i < job->count; i++) {
        const fovea_result *result = &job->results[i];
        fprintf(out, "%s{\"object\":\"embedding\",\"index\":%zu,%s%s\"embedding\":", i ? "," : "", i,
                result->truncated ? "\"truncated\":true," : "", result->salvaged ? "\"salvaged\":true," : "");
        write_vector(out, body, one_vector(result, dim, outcome->wire->embed.normalize, room), dim);
        fputc('}', out);
    }
    const int64_t tokens = count_tokens(job);
    fprintf(out, "],\"usage\":{\"prompt_tokens\":%" PRId64 ",\"total_tokens\":%" PRId64 "},", tokens, tokens);
    fprintf(out, "\"fingerprint\":\"%s\",", job->fingerprint);
    fprintf(out, "\"timing_ms\":{\"decode\":%.3f,\"queue\":%.3f,\"encode\":%.3f,\"total\":%.3f}}\n",
            job->timing.decode_ms, job->timing.queue_ms, job->timing.encode_ms, outcome->total_ms);
}

fv_text fv_write_vectors(const fv_body *body, const fv_job_outcome *outcome)
{
    json_t *name = fv_json_text(body->model->name);
    char *model = json_dumps(name, JSON_ENCODE_ANY);
    float *room = malloc((size_t)body->model->info->dim * sizeof *room);
    fv_text text = {0};
    FILE *out = model && room ? open_memstream(&text.data, &text.bytes) : NULL;
    if (out) {
        write_reply(out, body, outcome, model, room);
        const bool failed = ferror(out);
        if (fclose(out) != 0 || failed) {
            free(text.data);
            text.data = NULL;
        }
    }
    free(room);
    free(model);
    json_decref(name);
    return text;
}
