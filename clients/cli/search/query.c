#include "clients/cli/search/query.h"

#include <stdlib.h>
#include <string.h>

#include "clients/cli/output/print.h"
#include "clients/cli/request/model.h"
#include "clients/cli/request/remote.h"
#include "clients/cli/search/vectors.h"
#include "clients/cli/store/header.h"
#include "clients/cli/store/path.h"

enum { VIDEO_FRAMES = 8 };

typedef struct asker {
    fv_search_query *query;
    const fv_view *view;
    fv_request_flags request;
    fv_provider provider;
    fv_embedder *embedder;
    fovea_file file;
    bool may_choose_model; /* among a server's */
} asker;

static fovea_status shape_request(asker *self, fovea_error *err)
{
    fv_request_flags *request = &self->request;
    FV_TRY(fv_header_request(self->view->header, request, err));
    request->query.normalize = true;
    /* Floats score best, but only a picture's own signs give it a score of 1 in a binary index. */
    if (self->query->text || strcmp(request->query.dtype, "binary") != 0)
        request->query.dtype = "f32";
    if (self->query->text)
        request->item = (fovea_query_item){.type = "text"};
    else if (!request->item.format)
        request->item = (fovea_query_item){.type = "auto", .num_frames = VIDEO_FRAMES};
    return FOVEA_OK;
}

/* A precision below 16 bits is part of the fingerprint, and the header has it among its numerics. */
static const char *narrow_precision(const json_t *header)
{
    static const char *const names[] = {"nvfp4", "fp8", "int8"};
    const char *after_device = strstr(fv_header_text(header, "numerics"), ", ");
    for (size_t i = 0; after_device && i < FV_COUNT(names); i++)
        if (strstr(after_device, names[i]))
            return names[i];
    return NULL;
}

static fovea_status open_model(asker *self, const fv_invocation *call, fovea_error *err)
{
    fv_invocation completed = *call;
    fv_path_buffer folder;
    if (!call->config.model) {
        const char *model = fv_header_text(self->view->header, "model");
        const bool is_folder = fv_is_folder(fv_path_join(&folder, self->view->directory, model));
        completed.config.model = is_folder ? folder.text : (char *)model;
    }
    bool remote;
    FV_TRY(fv_remote_or_model(&completed, &remote, err));
    self->may_choose_model = remote && !call->model_flag;
    fovea_options options = fv_options_for(&completed.config, &self->request);
    if (!options.precision && !call->config.model)
        options.precision = narrow_precision(self->view->header);
    FV_TRY(fv_provider_open(&self->provider, remote, options, err));
    return fv_embedder_open(&self->provider, &self->embedder, err);
}

static fovea_status ask(asker *self, const fovea_reply **reply, fovea_error *err)
{
    fovea_query_item item;
    fovea_query query = fv_request_flags_apply(&self->request, &self->file, 1, &item);
    const fovea_status status = fv_embedder_run(self->embedder, &query, NULL, NULL, reply, err);
    if (status != FOVEA_MISMATCH)
        return status;
    query.model = fv_header_text(self->view->header, "model");
    fovea_error again;
    if (self->may_choose_model &&
        fv_embedder_run(self->embedder, &query, NULL, NULL, reply, &again) == FOVEA_OK)
        return FOVEA_OK;
    return fv_fail(err, status, "%s was made with the model %s, and this one differs: %s", self->view->folder,
                   query.model, err->message);
}

static fovea_status take_mean(asker *self, const fovea_array *array, fovea_error *err)
{
    const int64_t columns = self->view->columns;
    if (array->shape[array->rank - 1] != columns)
        return fv_fail(err, FOVEA_MISMATCH, "the model gives %lld values, and the index's rows have %lld",
                       (long long)array->shape[array->rank - 1], (long long)columns);
    float *sum = self->query->vector = calloc(2 * (size_t)columns, sizeof *sum);
    if (!sum)
        return fv_fail_memory(err);
    float *row = sum + columns;
    for (size_t at = 0; at < array->bytes; at += fovea_row_bytes(array->dtype, columns)) {
        fovea_rows_to_floats(row, (const char *)array->data + at, array->dtype, 1, columns);
        for (int64_t i = 0; i < columns; i++)
            sum[i] += row[i];
    }
    fv_write_unit(sum, 1, sum, columns);
    self->query->seconds = array->timestamps ? array->timestamps[array->grid_thw[0] / 2] : -1;
    return FOVEA_OK;
}

static fovea_status embed(asker *self, const fv_invocation *call, fovea_error *err)
{
    const char *text = self->query->text, *name = text ? "the text" : self->query->like;
    if (text)
        self->file = (fovea_file){text, strlen(text)};
    else if (fv_file_read(name, FV_EMBEDDER_MAX_BYTES, &self->file, err) != FOVEA_OK)
        return fv_fail(err, err->status, "%s: %s", name, err->message);
    FV_TRY(shape_request(self, err));
    FV_TRY(open_model(self, call, err));
    const fovea_reply *reply;
    FV_TRY(ask(self, &reply, err));
    const fovea_array *array = reply->items;
    if (array->error.status != FOVEA_OK)
        return fv_fail(err, array->error.status, "%s: %s", name, array->error.message);
    fv_warn_if_cut(name, array);
    return take_mean(self, array, err);
}

fovea_status fv_search_query_embed(fv_search_query *query, const fv_view *view, const fv_invocation *call,
                                   fovea_error *err)
{
    asker self = {.query = query, .view = view};
    const fovea_status status = embed(&self, call, err);
    fv_embedder_close(self.embedder);
    fovea_close(self.provider.engine);
    if (!query->text)
        free((void *)self.file.data);
    return status;
}
