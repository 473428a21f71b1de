#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/index/indexer.h"
#include "clients/cli/output/json_lines.h"
#include "clients/cli/output/npy.h"
#include "clients/cli/output/print.h"
#include "clients/cli/output/progress.h"
#include "clients/cli/request/model.h"
#include "clients/cli/request/remote.h"

static struct {
    const char *out;
    bool as_json, parts;
} given;

static const fv_flag flags[] = {
    {"out", "PATH", "X.npy, a folder, or - for a line of JSON for each input", .text = &given.out},
    {"json", NULL, "X.npy: print its shape and fingerprint, and a video's times and frames",
     .on = &given.as_json},
    {"parts", NULL, "X.npy: write a long video's rows as the server finishes them", .on = &given.parts},
    {0},
};

typedef struct embed {
    fv_request_flags request;
    fv_provider provider;
    fv_files files;
    size_t skipped;

    /* Unless the output is a folder. */
    fv_embedder *embedder;
    fv_contents contents;
    fv_npy *npy;
    json_t *results; /* what --json says of each array in `npy` */
    fovea_error first_error;
    fv_progress progress;
} embed;

typedef enum destination { TO_ARRAY, TO_LINES, TO_INDEX } destination;

static destination destination_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strcmp(dot, ".npy") ? TO_ARRAY : !strcmp(path, "-") ? TO_LINES : TO_INDEX;
}

/* ---- Requests of one input after another ---- */

static fovea_status save_part(void *user, const fovea_array *part, fovea_error *err)
{
    embed *self = user;
    fv_progress_show(&self->progress, -1, "%" PRId64 " rows", part->first_row + part->shape[0]);
    return fv_npy_append(self->npy, part->data, part->bytes, err);
}

/* The inputs from `first` on that make one request. Texts are small, and a clip needs all its frames. */
static fv_files next_inputs(const embed *self, size_t first)
{
    const size_t left = self->files.count - first, most = fv_embedder_describe(self->embedder)->max_items;
    const size_t count = self->request.one_clip ? left : self->request.texts.count ? FV_MIN(left, most) : 1;
    return (fv_files){.at = self->files.at + first, .count = count};
}

static fovea_status read_inputs(embed *self, const fv_files *inputs, fovea_error *err)
{
    fv_contents_free(&self->contents);
    return fv_request_flags_load(&self->request, inputs, fv_embedder_describe(self->embedder)->max_bytes,
                                 &self->contents, err);
}

static fovea_status embed_contents(embed *self, const fovea_reply **reply, fovea_error *err)
{
    fovea_query_item items[FV_EMBEDDER_MAX_ITEMS];
    fovea_query query =
        fv_request_flags_apply(&self->request, self->contents.at, self->contents.count, items);
    query.parts = given.parts;
    const fovea_status status = fv_embedder_run(self->embedder, &query, save_part, self, reply, err);
    fv_progress_clear(&self->progress);
    return status;
}

/* ---- One array ---- */

static fovea_status append_items(embed *self, const fv_files *inputs, const fovea_reply *reply,
                                 fovea_error *err)
{
    for (size_t i = 0; i < reply->count; i++) {
        const fovea_array *item = &reply->items[i];
        const char *name =
            self->request.one_clip && inputs->count > 1 ? "the list of frames" : inputs->at[i].path;
        if (item->error.status != FOVEA_OK)
            return fv_fail(err, item->error.status, "%s: %s", name, item->error.message);
        fv_warn_if_cut(name, item);
        FV_TRY(fv_npy_append(self->npy, item->data, item->bytes, err));
        if (json_array_append_new(self->results, fv_json_result(reply, item)))
            return fv_fail_memory(err);
    }
    return FOVEA_OK;
}

static fovea_status report(const embed *self, const fovea_array *array, fovea_error *err)
{
    fputs("wrote ", stderr);
    const fv_axes axes = fv_axes_of(array);
    for (int i = 0; i < axes.rank; i++)
        fprintf(stderr, "%s%" PRId64, i ? " x " : "", axes.shape[i]);
    if (array->frame_count)
        fprintf(stderr, " %s, from %d frames, to %s\n", array->dtype, array->frame_count, given.out);
    else
        fprintf(stderr, " %s to %s\n", array->dtype, given.out);
    for (size_t i = 0; given.as_json && i < json_array_size(self->results); i++)
        FV_TRY(fv_print_json(json_incref(json_array_get(self->results, i)), err));
    return FOVEA_OK;
}

/* Several texts make a matrix, with a row for each. */
static fovea_status write_array(embed *self, fovea_error *err)
{
    FV_TRY(fv_npy_create(given.out, &self->npy, err));
    self->results = json_array();
    const fovea_reply *reply;
    size_t done = 0;
    do {
        const fv_files inputs = next_inputs(self, done);
        FV_TRY(read_inputs(self, &inputs, err));
        FV_TRY(embed_contents(self, &reply, err));
        FV_TRY(append_items(self, &inputs, reply, err));
        done += inputs.count;
    } while (done < self->files.count);
    fovea_array array = *reply->items;
    if (self->request.texts.count > 1)
        array = (fovea_array){
            .dtype = array.dtype, .rank = 2, .shape = {self->request.texts.count, array.shape[0]}};
    const fv_axes axes = fv_axes_of(&array);
    FV_TRY(fv_npy_commit(self->npy, array.dtype, axes.rank, axes.shape, err));
    return report(self, &array, err);
}

/* ---- Lines of JSON ---- */

static fovea_status print_item(embed *self, const fv_input *input, const fovea_reply *reply,
                               const fovea_array *item, fovea_error *err)
{
    if (item->error.status != FOVEA_OK && !self->skipped++)
        fv_error_set(&self->first_error, item->error.status, "%s: %s", input->path, item->error.message);
    fv_warn_if_cut(input->path, item);
    return fv_print_line(input, reply, item, err);
}

static fovea_status print_request(embed *self, const fv_files *inputs, fovea_error *err)
{
    fovea_array unread = {0};
    if (read_inputs(self, inputs, &unread.error) != FOVEA_OK)
        return inputs->count == 1 ? print_item(self, inputs->at, NULL, &unread, err)
                                  : fv_fail(err, unread.error.status, "%s", unread.error.message);
    const fovea_reply *reply;
    FV_TRY(embed_contents(self, &reply, err));
    for (size_t i = 0; i < reply->count; i++)
        FV_TRY(print_item(self, &inputs->at[i], reply, &reply->items[i], err));
    return FOVEA_OK;
}

static fovea_status print_lines(embed *self, fovea_error *err)
{
    for (size_t done = 0; done < self->files.count;) {
        const fv_files inputs = next_inputs(self, done);
        FV_TRY(print_request(self, &inputs, err));
        done += inputs.count;
    }
    if (self->skipped == (self->request.one_clip ? 1 : self->files.count))
        return fv_fail(err, self->first_error.status, "%s", self->first_error.message);
    if (self->skipped)
        fprintf(stderr, "skipped %zu of %zu, such as %s\n", self->skipped, self->files.count,
                self->first_error.message);
    return FOVEA_OK;
}

/* ---- A folder of shards ---- */

static fovea_status write_index(embed *self, const fv_invocation *call, bool remote, fovea_error *err)
{
    const fv_index_plan plan = {
        .call = call, .request = &self->request, .remote = remote, .folder = given.out};
    const double start = fv_now_ms();
    fv_file_counts counts;
    FV_TRY(fv_index(&plan, &counts, err));
    const size_t embedded = counts.embedded + counts.reused + counts.unchanged;
    self->skipped = counts.skipped + counts.not_media;
    if (!embedded)
        return fv_fail(err, FOVEA_BAD_MEDIA,
                       "no file could be embedded: the reasons are in %s/manifest.jsonl", given.out);
    fv_say("embedded %zu of %zu files into %s in %.1f s", embedded, embedded + self->skipped, given.out,
           (fv_now_ms() - start) / 1e3);
    return FOVEA_OK;
}

/* ---- The command ---- */

static fovea_status check_paths(embed *self, const fv_words *paths, fovea_error *err)
{
    if (!given.out)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "give --out X.npy for one file, --out FOLDER, or --out - for JSON");
    const destination to = destination_of(given.out);
    if (to == TO_INDEX && (self->request.one_clip || given.parts || given.as_json))
        return fv_fail(err, FOVEA_BAD_REQUEST, "--type frames, --parts and --json go with --out X.npy");
    if (to == TO_INDEX && self->request.texts.count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--text goes with --out X.npy or --out -");
    if (to == TO_LINES && given.parts)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--parts goes with --out X.npy");
    if (to == TO_INDEX)
        return FOVEA_OK;
    FV_TRY(fv_request_flags_list(&self->request, paths, &self->files, err));
    if (to == TO_ARRAY && !self->request.one_clip && paths->count &&
        (paths->count > 1 || fv_is_folder(paths->at[0])))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s can hold one file's array: give --out a folder, or --type frames to make one clip",
                       given.out);
    return FOVEA_OK;
}

static fovea_status embed_files(embed *self, const fv_invocation *call, fovea_error *err)
{
    bool remote;
    FV_TRY(fv_remote_or_model(call, &remote, err));
    FV_TRY(fv_request_flags_read(&self->request, err));
    FV_TRY(check_paths(self, &call->operands, err));
    const destination to = destination_of(given.out);
    if (to != TO_ARRAY && !self->request.query.output)
        self->request.query.output = self->request.query.layer_count ? "tokens" : "pooled";
    if (to == TO_INDEX)
        return write_index(self, call, remote, err);
    FV_TRY(fv_provider_open(&self->provider, remote, fv_options_for(&call->config, &self->request), err));
    FV_TRY(fv_embedder_open(&self->provider, &self->embedder, err));
    return to == TO_ARRAY ? write_array(self, err) : print_lines(self, err);
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    embed self = {0};
    const fovea_status status = embed_files(&self, call, err);
    fv_npy_close(self.npy);
    json_decref(self.results);
    fv_embedder_close(self.embedder);
    fovea_close(self.provider.engine);
    fv_contents_free(&self.contents);
    fv_files_free(&self.files);
    fv_request_flags_free(&self.request);
    return status == FOVEA_OK && self.skipped ? FV_EXIT_SKIPPED : fv_exit_for(status);
}

const fv_command fv_embed_command = {
    .name = "embed",
    .summary = "write the embeddings of files, folders or texts, with or without a server",
    .synopsis = "(--model M | --server ENDPOINT) (PATH... | --text WORDS) --out PATH",
    .about =
        "With one picture, video or text and --out X.npy, writes its array; several texts give a row each. "
        "--out - prints a line of JSON for each input, with its values under \"embedding\".\n"
        "Otherwise --out is a folder, which gets .npy shards and manifest.jsonl, with the fingerprint and "
        "each path's rows or error. There and with -, --output defaults to pooled. Folders are searched to "
        "any "
        "depth, and files are recognised by content. The same command resumes a run that was stopped, and "
        "takes in new and edited files. It drops nothing: `fovea index` does.\n"
        "With --server, --model chooses among the server's models.\n"
        "Exits 0 if every file was embedded, 3 if some were skipped, 1 if none was or the run failed.",
    .examples =
        {"fovea embed --model facebook/dinov2-small photo.jpg --out photo.npy",
         "fovea embed --server tcp://127.0.0.1:5555 ~/Pictures --normalize --out index",
         "fovea embed --model google/siglip-base-patch16-224 --text 'a red fox' --normalize --out -",
         "fovea embed --model facebook/dinov2-small clip.mp4 --fps 1 --end 60 --out clip.npy --json",
         "fovea embed --server 127.0.0.1:5555 frame.yuv --format nv12 --size 1280x720 --out frame.npy"},
    .groups = {{"Options", flags},
               {"With a folder", fv_indexer_flags},
               {"Text", fv_text_flags},
               {"Request", .make = fv_make_request_flag},
               {"Crops, video and raw frames", .make = fv_make_item_flag},
               {"Connection", fv_remote_flags}},
    .settings = FV_ENGINE_SETTINGS,
    .takes_operands = true,
    .run = run,
};
