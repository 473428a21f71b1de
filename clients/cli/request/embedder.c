#include "clients/cli/request/embedder.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/encode.h"
#include "protocol/parse.h"

struct fv_embedder {
    fv_embedder_info info;

    fovea_client *client;
    fovea_reply *received;

    fovea_engine *engine;
    fovea_job *job;
    fovea_reply view; /* of the job */
    fovea_array arrays[FV_EMBEDDER_MAX_ITEMS];
};

fovea_status fv_embedder_open(const fv_provider *provider, fv_embedder **embedder, fovea_error *err)
{
    fv_embedder *self = calloc(1, sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    self->engine = provider->engine;
    if (self->engine) {
        const fovea_info *engine = fovea_describe(self->engine);
        self->info = (fv_embedder_info){
            .model = engine->model,
            .text_fingerprint = engine->text_fingerprint,
            .classifier_fingerprint = engine->classifier_fingerprint,
            .max_items = FV_EMBEDDER_MAX_ITEMS,
            .max_bytes = FV_EMBEDDER_MAX_BYTES,
            .patch = engine->patch,
        };
    } else {
        const fovea_status status = fovea_client_open(&provider->server, &self->client, err);
        if (status != FOVEA_OK) {
            free(self);
            return status;
        }
        const fovea_server_info *server = fovea_client_info(self->client);
        json_t *described = json_loads(server->json, 0, NULL);
        self->info = (fv_embedder_info){
            .model = server->model,
            .text_fingerprint = server->text_fingerprint,
            .classifier_fingerprint = server->classifier_fingerprint,
            .max_items = (size_t)FV_CLAMP(server->max_items, 1, FV_EMBEDDER_MAX_ITEMS),
            .max_bytes = (uint64_t)server->max_request_bytes,
            .patch = (int)json_integer_value(json_object_get(described, "patch")),
        };
        json_decref(described);
    }
    *embedder = self;
    return FOVEA_OK;
}

static void drop_answer(fv_embedder *self)
{
    fovea_reply_free(self->received);
    fovea_job_free(self->job);
    self->received = NULL;
    self->job = NULL;
}

void fv_embedder_close(fv_embedder *embedder)
{
    if (!embedder)
        return;
    drop_answer(embedder);
    fovea_client_close(embedder->client);
    free(embedder);
}

const fv_embedder_info *fv_embedder_describe(const fv_embedder *embedder)
{
    return &embedder->info;
}

/* ---- In this process ---- */

static fovea_array array_of(const fovea_result *result, const char *dtype)
{
    fovea_array array = {
        .error = result->error,
        .dtype = dtype,
        .rank = result->rank,
        .outer_axis = result->outer_axis,
        .data = result->data,
        .bytes = result->bytes,
        .timestamps = result->timestamps,
        .frames = result->frames,
        .frame_count = result->frame_count,
        .salvaged = result->salvaged,
        .truncated = result->truncated,
        .text_tokens = result->text_tokens,
        .second_per_grid_ts = result->second_per_grid_ts,
    };
    memcpy(array.shape, result->shape, sizeof array.shape);
    memcpy(array.grid_thw, result->grid_thw, sizeof array.grid_thw);
    return array;
}

/* The query takes the way that it would take to a server, short of the socket, so that every field means the
 * same in both places. */
static fovea_status run_job(fv_embedder *self, const fovea_query *query, fv_payload_list payloads,
                            fovea_error *err)
{
    json_t *header;
    FV_TRY(fv_encode_query(query, NULL, &header, err));
    fv_wire_request request;
    fovea_status status = fv_wire_request_read(&request, header, payloads, FV_EMBEDDER_MAX_ITEMS, err);
    if (status == FOVEA_OK)
        status = (query->plan ? fovea_plan : fovea_embed)(self->engine, &request.embed, &self->job, err);
    fv_wire_request_free(&request);
    return status;
}

static fovea_status run_here(fv_embedder *self, const fovea_query *query, fovea_error *err)
{
    fovea_payload *payloads = calloc(query->file_count, sizeof *payloads);
    if (!payloads)
        return fv_fail_memory(err);
    for (size_t i = 0; i < query->file_count; i++)
        payloads[i] = (fovea_payload){query->files[i].data, query->files[i].bytes};
    const fovea_status status = run_job(self, query, (fv_payload_list){payloads, query->file_count}, err);
    free(payloads);
    FV_TRY(status);
    if (self->job->error.status != FOVEA_OK)
        return fv_fail(err, self->job->error.status, "%s", self->job->error.message);

    for (size_t i = 0; i < self->job->count; i++)
        self->arrays[i] = array_of(&self->job->results[i], query->dtype);
    self->view = (fovea_reply){
        .items = self->arrays,
        .count = self->job->count,
        .fingerprint = self->job->fingerprint,
        .numerics = fovea_describe(self->engine)->numerics,
    };
    return FOVEA_OK;
}

/* ---- At a server ---- */

static fovea_status run_there(fv_embedder *self, const fovea_query *query, fv_part_fn *on_part, void *user,
                              fovea_error *err)
{
    FV_TRY(fovea_client_send(self->client, query, err));
    while (fovea_client_pending(self->client)) {
        drop_answer(self);
        self->received = fovea_client_receive(self->client, -1);
        if (self->received && self->received->more)
            FV_TRY(on_part(user, self->received->items, err));
    }
    const fovea_reply *reply = self->received;
    assert(reply);
    if (reply->error.status != FOVEA_OK)
        return fv_fail(err, reply->error.status, "%s", reply->error.message);
    for (const fovea_array *item = reply->items; item < reply->items + reply->count; item++)
        if (item->error.status == FOVEA_OK && strcmp(item->dtype, query->dtype) != 0)
            return fv_fail(err, FOVEA_INTERNAL, "the server sent %s for %s", item->dtype, query->dtype);
    return FOVEA_OK;
}

fovea_status fv_embedder_run(fv_embedder *embedder, const fovea_query *query, fv_part_fn *on_part, void *user,
                             const fovea_reply **reply, fovea_error *err)
{
    drop_answer(embedder);
    FV_TRY(embedder->engine ? run_here(embedder, query, err)
                            : run_there(embedder, query, on_part, user, err));
    *reply = embedder->engine ? &embedder->view : embedder->received;
    return FOVEA_OK;
}
