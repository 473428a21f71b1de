#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/index/indexer.h"
#include "clients/cli/output/npy.h"
#include "clients/cli/output/print.h"
#include "clients/cli/output/progress.h"
#include "clients/cli/request/model.h"
#include "clients/cli/request/remote.h"

static struct {
    const char *out;
    int64_t concurrency, shard_files;
    bool as_json, parts, retry_skipped;
} given = {.concurrency = 4, .shard_files = 16384};

static const fv_flag flags[] = {
    {"out", "PATH", "X.npy, or a folder", .text = &given.out},
    {"json", NULL, "X.npy: print its shape and fingerprint, and a video's times and frames",
     .on = &given.as_json},
    {"parts", NULL, "X.npy: write a long video's rows as the server finishes them", .on = &given.parts},
    {"retry-skipped", NULL, "folder: try again the files that earlier runs skipped",
     .on = &given.retry_skipped},
    {"concurrency", "N", "folder: requests in flight, of up to 64 files each (default 4)",
     .integer = &given.concurrency, .allowed = {FV_WHOLE, 1, FV_INDEXER_MAX_CONCURRENCY}},
    {"shard-files", "N",
     "folder: files in a shard, which also ends at 256 MiB or after a minute (default 16384)",
     .integer = &given.shard_files, .allowed = {FV_WHOLE, 1, 1 << 20}},
    {0},
};

typedef struct embed {
    fv_request_flags request;
    fv_provider provider;
    fv_files files;
    size_t skipped;

    /* For one array. */
    fv_embedder *embedder;
    fv_contents contents;
    fv_npy *npy;
    fv_progress progress;
} embed;

static bool names_npy(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strcmp(dot, ".npy");
}

/* ---- One array ---- */

static fovea_status save_part(void *user, const fovea_array *part, fovea_error *err)
{
    embed *self = user;
    fv_progress_show(&self->progress, -1, "%" PRId64 " rows", part->first_row + part->shape[0]);
    return fv_npy_append(self->npy, part->data, part->bytes, err);
}

static fovea_status report(const fovea_reply *reply, fovea_error *err)
{
    const fovea_array *item = reply->items;
    fputs("wrote ", stderr);
    for (int i = 0; i < item->rank; i++)
        fprintf(stderr, "%s%" PRId64, i ? " x " : "", item->shape[i]);
    if (item->frame_count)
        fprintf(stderr, " %s, from %d frames, to %s\n", item->dtype, item->frame_count, given.out);
    else
        fprintf(stderr, " %s to %s\n", item->dtype, given.out);
    if (!given.as_json)
        return FOVEA_OK;
    json_t *object = json_pack("{so so ss}", "fingerprint", fv_json_text(reply->fingerprint), "numerics",
                               fv_json_text(reply->numerics), "dtype", item->dtype);
    json_object_update_new(object, fv_json_array(item));
    return fv_print_json(object, err);
}

static fovea_status embed_one(embed *self, fovea_error *err)
{
    FV_TRY(fv_embedder_open(&self->provider, &self->embedder, err));
    FV_TRY(fv_request_flags_load(&self->request, &self->files,
                                 fv_embedder_describe(self->embedder)->max_bytes, &self->contents, err));
    FV_TRY(fv_npy_create(given.out, &self->npy, err));
    fovea_query_item described;
    fovea_query query =
        fv_request_flags_apply(&self->request, self->contents.at, self->contents.count, &described);
    query.parts = given.parts;
    const fovea_reply *reply;
    const fovea_status status = fv_embedder_run(self->embedder, &query, save_part, self, &reply, err);
    fv_progress_clear(&self->progress);
    FV_TRY(status);

    const fovea_array *item = reply->items;
    if (item->error.status != FOVEA_OK)
        return fv_fail(err, item->error.status, "%s: %s",
                       self->files.count > 1 ? "the list of frames" : self->files.at[0].path,
                       item->error.message);
    FV_TRY(fv_npy_append(self->npy, item->data, item->bytes, err));
    FV_TRY(fv_npy_commit(self->npy, item->dtype, item->rank, item->shape, err));
    return report(reply, err);
}

/* ---- A folder of shards ---- */

static fovea_status embed_many(embed *self, fovea_error *err)
{
    if (!self->request.query.output)
        self->request.query.output = "pooled";
    const fv_index_plan plan = {
        .provider = &self->provider,
        .files = &self->files,
        .store = {.folder = given.out,
                  .request = &self->request,
                  .shard_files = given.shard_files,
                  .retry_skipped = given.retry_skipped},
        .concurrency = (int)given.concurrency,
    };
    const size_t total = self->files.count;
    const double start = fv_now_ms();
    FV_TRY(fv_index(&plan, &self->skipped, err));
    if (self->skipped == total)
        return fv_fail(err, FOVEA_BAD_MEDIA,
                       "no file could be embedded: the reasons are in %s/manifest.jsonl", given.out);
    fprintf(stderr, "embedded %zu of %zu files into %s in %.1f s\n", total - self->skipped, total, given.out,
            (fv_now_ms() - start) / 1e3);
    return FOVEA_OK;
}

/* ---- The command ---- */

static fovea_status check_paths(embed *self, const fv_words *paths, fovea_error *err)
{
    if (!given.out)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give --out X.npy for one file, or --out FOLDER");
    const bool one_array = names_npy(given.out);
    if (!one_array && (self->request.one_clip || given.parts || given.as_json))
        return fv_fail(err, FOVEA_BAD_REQUEST, "--type frames, --parts and --json go with --out X.npy");
    FV_TRY(fv_files_list(paths, given.out, &self->files, err));
    if (!one_array)
        return fv_store_check(given.out, err);
    if (!self->request.one_clip && (paths->count > 1 || fv_is_folder(paths->at[0])))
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
    self->provider.server = fv_remote_options(FV_OUTAGE_S, FV_TIMEOUT_S);
    if (!remote)
        FV_TRY(fv_open_engine(fv_options_for(&call->config, &self->request), &self->provider.engine, err));
    return names_npy(given.out) ? embed_one(self, err) : embed_many(self, err);
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    embed self = {0};
    const fovea_status status = embed_files(&self, call, err);
    fv_npy_close(self.npy);
    fv_embedder_close(self.embedder);
    fovea_close(self.provider.engine);
    fv_contents_free(&self.contents);
    fv_files_free(&self.files);
    fv_request_flags_free(&self.request);
    return status == FOVEA_OK && self.skipped ? FV_EXIT_SKIPPED : fv_exit_for(status);
}

const fv_command fv_embed_command = {
    .name = "embed",
    .summary = "write the embeddings of files or folders, with or without a server",
    .synopsis = "(--model M | --server ENDPOINT) PATH... --out PATH",
    .about =
        "With one picture or video and --out X.npy, writes its array.\n"
        "Otherwise --out is a folder, which gets .npy shards and manifest.jsonl, with the fingerprint and "
        "each "
        "path's rows or error. There --output defaults to pooled. Folders are searched to any depth, and "
        "files "
        "are recognised by content. The same command resumes a run that was stopped, and adds new files.\n"
        "Exits 0 if every file was embedded, 3 if some were skipped, 1 if none was or the run failed.",
    .examples =
        {"fovea embed --model facebook/dinov2-small photo.jpg --out photo.npy",
         "fovea embed --server tcp://127.0.0.1:5555 ~/Pictures --normalize --out index",
         "fovea embed --model facebook/dinov2-small clip.mp4 --fps 1 --end 60 --out clip.npy --json",
         "fovea embed --server 127.0.0.1:5555 frame.yuv --format nv12 --size 1280x720 --out frame.npy"},
    .groups = {{"Options", flags},
               {"Request", .make = fv_make_request_flag},
               {"Video and raw frames", .make = fv_make_item_flag},
               {"Connection", fv_remote_flags}},
    .settings = FV_ENGINE_SETTINGS,
    .takes_operands = true,
    .run = run,
};
