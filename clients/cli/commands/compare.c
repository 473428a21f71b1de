#include "clients/cli/commands/commands.h"
#include "clients/cli/compare/comparison.h"
#include "clients/cli/output/print.h"
#include "clients/cli/request/embedder.h"
#include "clients/cli/request/model.h"

enum { LAYERS_SHOWN = 6 };

static struct {
    int64_t limit, batch;
    double layer_seconds;
    bool as_json;
} given = {.limit = 256, .batch = 8, .layer_seconds = 60};

static const fv_flag flags[] = {
    {"limit", "N", "of more files, take this many, evenly spread (default 256)", .integer = &given.limit,
     .allowed = {FV_WHOLE, 1, 100000}},
    {"batch", "N", "files at a time (default 8)", .integer = &given.batch,
     .allowed = {FV_WHOLE, 1, FV_EMBEDDER_MAX_ITEMS}},
    {"layer-seconds", "S", "time for finding the layers that lose most; 0 skips that (default 60)",
     .real = &given.layer_seconds, .allowed = {FV_SECONDS, 0, 86400}},
    {"json", NULL, "print one JSON object, with every layer", .on = &given.as_json},
    {0},
};

static const char *text_at(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static void print_damage(const json_t *report, const char *output)
{
    const json_t *errors = json_object_get(report, output);
    char error[16] = "-";
    if (json_is_number(json_object_get(errors, "error")))
        snprintf(error, sizeof error, "%.3g%%", 100 * fv_json_number(errors, "error"));
    printf("%-10s %10s %13.6f %15.6f   %s\n", output, error, fv_json_number(errors, "mean_cosine"),
           fv_json_number(errors, "lowest_cosine"), text_at(errors, "lowest_path"));
}

static void print_side(const json_t *report, const char *name)
{
    const json_t *side = json_object_get(report, name);
    printf("%-10s %10.2f %13.1f %15.1f   %s; %s replies\n", name, fv_json_number(side, "ms_per_file"),
           fv_json_number(side, "weight_bytes") / 1e6, fv_json_number(side, "device_bytes") / 1e6,
           text_at(side, "numerics"), text_at(side, "dtype"));
}

static void print_layers(const json_t *layers)
{
    const size_t count = FV_MIN(json_array_size(layers), LAYERS_SHOWN);
    if (!count)
        return;
    puts("\nlayers that lose most: the tokens' error with that layer alone quantized");
    for (size_t i = 0; i < count; i++)
        printf("  %-18s %6.2f%%\n", text_at(json_array_get(layers, i), "name"),
               100 * fv_json_number(json_array_get(layers, i), "error"));
    fputs("to leave them unquantized, add to --keep-layers: ", stdout);
    for (size_t i = 0; i < count; i++)
        printf("%s%c", text_at(json_array_get(layers, i), "name"), i + 1 < count ? ',' : '\n');
}

static void print_report(const json_t *report)
{
    printf("%.0f files compared, %.0f skipped, %.0f that only fp32 can embed\n\n",
           fv_json_number(report, "compared"), fv_json_number(report, "skipped"),
           fv_json_number(report, "broken"));
    printf("%-10s %10s %13s %15s\n", "", "error", "mean cosine", "lowest cosine");
    print_damage(report, "tokens");
    print_damage(report, "pooled");
    const json_t *neighbours = json_object_get(report, "neighbours");
    if (json_is_object(neighbours))
        printf("\nneighbours: the nearest is the same for %.1f%% of files; of the nearest %.0f, %.1f%% are\n",
               100 * fv_json_number(neighbours, "same_nearest"), fv_json_number(neighbours, "k"),
               100 * fv_json_number(neighbours, "overlap"));
    else
        puts("\nneighbours: give three files or more to compare them");
    printf("\n%-10s %10s %13s %15s\n", "", "ms a file", "weights, MB", "device, MB");
    print_side(report, "reference");
    print_side(report, "tested");
    print_layers(json_object_get(report, "layers"));
}

/* Moves an even sample of the files to the front, and returns its size. */
static size_t sample(fv_files *files)
{
    const size_t count = FV_MIN(files->count, (size_t)given.limit);
    for (size_t i = 0; i < count; i++) {
        fv_input *chosen = &files->at[i * files->count / count], displaced = files->at[i];
        files->at[i] = *chosen;
        *chosen = displaced;
    }
    if (count < files->count)
        fprintf(stderr, "taking %zu of %zu files: see --limit\n", count, files->count);
    return count;
}

static fovea_status compare(const fv_invocation *call, fv_request_flags *request, fv_files *files,
                            json_t **report, fovea_error *err)
{
    if (!call->config.precision)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give the --precision to compare with fp32, such as int8");
    FV_TRY(fv_request_flags_read(request, err));
    if (request->one_clip || request->query.output || request->query.layer_count)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "compare takes each file alone, and both outputs: leave out --type frames, --output "
                       "and --layers");
    FV_TRY(fv_files_list(&call->operands, files, err));
    const fv_comparison plan = {fv_options_for(&call->config, request),
                                request,
                                files->at,
                                sample(files),
                                (size_t)given.batch,
                                given.layer_seconds};
    FV_TRY(fv_compare(&plan, report, err));
    if (given.as_json)
        return fv_print_json(json_incref(*report), err);
    print_report(*report);
    return FOVEA_OK;
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    fv_request_flags request = {0};
    fv_files files = {0};
    json_t *report = NULL;
    const fovea_status status = compare(call, &request, &files, &report, err);
    const bool skipped = fv_json_number(report, "skipped") + fv_json_number(report, "broken") > 0;
    json_decref(report);
    fv_files_free(&files);
    fv_request_flags_free(&request);
    return status == FOVEA_OK && skipped ? FV_EXIT_SKIPPED : fv_exit_for(status);
}

const fv_command fv_compare_command = {
    .name = "compare",
    .summary = "show what a lower precision costs on your own pictures",
    .synopsis = "--model M --precision P PATH... [--dtype TYPE] [--json]",
    .about =
        "Runs the files in the precision and in fp32, and reports the error, the cosines, how far "
        "nearest neighbours "
        "agree, speed, memory, and for int8, fp8 and nvfp4 the layers that lose most. --dtype adds the loss "
        "of smaller "
        "replies. Both models are in memory at once. Exits 3 if some files were left out.",
    .examples = {"fovea compare --model facebook/dinov2-small --precision int8 ~/Pictures",
                 "fovea compare --model facebook/dinov2-small --precision fp32 --dtype binary ~/Pictures"},
    .groups = {{"Options", flags},
               {"Request", .make = fv_make_request_flag},
               {"Crops, video and raw frames", .make = fv_make_item_flag}},
    .settings = FV_ENGINE_SETTINGS,
    .takes_operands = true,
    .run = run,
};
