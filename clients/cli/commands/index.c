#include <string.h>

#include "base/clock.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/index/indexer.h"
#include "clients/cli/output/print.h"
#include "clients/cli/request/remote.h"

static struct {
    const char *out;
    fv_words exclude;
    bool all, drop_missing, as_json;
} given;

static const fv_flag flags[] = {
    {"out", "INDEX", "the index's folder", .text = &given.out},
    {"exclude", "PATTERN", "leave out files and folders with such a name, or whose path ends so; repeatable",
     .list = &given.exclude},
    {"all", NULL, "take hidden and thumbnail folders too", .on = &given.all},
    {"drop-missing", NULL, "drop the files of a source or folder that is missing or empty",
     .on = &given.drop_missing},
    {"json", NULL, "print the counts as an object", .on = &given.as_json},
    {0},
};

static fovea_status report(const fv_file_counts *counts, double seconds, fovea_error *err)
{
    const size_t held = counts->embedded + counts->reused + counts->unchanged;
    fv_say(
        "indexed %zu files into %s in %.1f s: %zu embedded, %zu moved or copied, %zu unchanged; %zu dropped",
        held, given.out, seconds, counts->embedded, counts->reused, counts->unchanged, counts->dropped);
    if (counts->not_media)
        fv_say("passed over %zu files that are not media, or are in formats that fovea does not read",
               counts->not_media);
    if (counts->skipped)
        fv_say("skipped %zu files that are damaged, unreadable or too large: see %s/" FV_MANIFEST_NAME,
               counts->skipped, given.out);
    if (given.as_json)
        FV_TRY(
            fv_print_json(json_pack("{sI sI sI sI sI sI}", "embedded", (json_int_t)counts->embedded, "reused",
                                    (json_int_t)counts->reused, "unchanged", (json_int_t)counts->unchanged,
                                    "dropped", (json_int_t)counts->dropped, "passed_over",
                                    (json_int_t)counts->not_media, "skipped", (json_int_t)counts->skipped),
                          err));
    if (!held && !counts->dropped && !given.drop_missing)
        return fv_fail(err, FOVEA_BAD_MEDIA, "found no picture or video that could be embedded");
    return FOVEA_OK;
}

static fovea_status index_files(const fv_invocation *call, fv_request_flags *request, fv_file_counts *counts,
                                fovea_error *err)
{
    fv_index_plan plan = {call,
                          request,
                          .folder = given.out,
                          .follow = true,
                          .drop_missing = given.drop_missing,
                          .rules = {.skip_clutter = !given.all, .exclude = given.exclude}};
    FV_TRY(fv_remote_or_model(call, &plan.remote, err));
    FV_TRY(fv_request_flags_read(request, err));
    if (!given.out || !strcmp(given.out, "-"))
        return fv_fail(err, FOVEA_BAD_REQUEST, "give --out FOLDER for the index");
    if (request->one_clip || (request->query.output && strcmp(request->query.output, "pooled") != 0))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "an index holds each file's pooled vectors: --type frames and other outputs go with "
                       "`fovea embed`");
    request->query.output = "pooled";
    const double start = fv_now_ms();
    FV_TRY(fv_index(&plan, counts, err));
    return report(counts, (fv_now_ms() - start) / 1e3, err);
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    fv_request_flags request = {0};
    fv_file_counts counts = {0};
    const fovea_status status = index_files(call, &request, &counts, err);
    fv_request_flags_free(&request);
    return status == FOVEA_OK && counts.skipped ? FV_EXIT_SKIPPED : fv_exit_for(status);
}

const fv_command fv_index_command = {
    .name = "index",
    .summary = "keep an index of a photo library up to date",
    .synopsis = "(--model M | --server ENDPOINT) PATH... --out INDEX [--exclude PATTERN]",
    .about =
        "Gives each picture a pooled vector of unit length, and each video one for every sampled frame. Run "
        "the same command again after any change: it embeds new and edited files, follows those that were "
        "renamed or moved, and drops those that are gone. It drops nothing if a source is missing or empty, "
        "as an unplugged disk is. It may be stopped at any moment.\n"
        "Files that are not media are passed over, and hidden and thumbnail folders are left out.\n"
        "Exits 0, or 3 if some pictures or videos are damaged or unreadable, or 1 if the run failed.",
    .examples = {"fovea index --model google/siglip-base-patch16-224 ~/Pictures --out index",
                 "fovea index --server 127.0.0.1:5555 ~/Pictures --exclude '*.mov' --dtype f16 --out index"},
    .groups = {{"Options", flags},
               {"Indexing", fv_indexer_flags},
               {"Request", .make = fv_make_request_flag},
               {"Crops, video and raw frames", .make = fv_make_item_flag},
               {"Connection", fv_remote_flags}},
    .settings = FV_ENGINE_SETTINGS,
    .takes_operands = true,
    .run = run,
};
