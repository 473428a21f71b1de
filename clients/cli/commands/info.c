#include <stdlib.h>
#include <string.h>

#include <fovea/client.h>

#include "clients/cli/commands/commands.h"
#include "clients/cli/output/print.h"
#include "clients/cli/request/model.h"
#include "clients/cli/request/remote.h"

static bool as_json;

static const fv_flag flags[] = {
    {"json", NULL, "print one JSON object; memory is in bytes", .on = &as_json},
    {0},
};

static json_t *model_json(const fovea_info *info)
{
    const fovea_memory_plan *memory = &info->memory;
    json_t *limits =
        json_pack("{sI sI sI sI si si}", "min_pixels", (json_int_t)info->min_pixels, "default_max_pixels",
                  (json_int_t)info->default_max_pixels, "max_pixels", (json_int_t)info->options.max_pixels,
                  "max_source_pixels", (json_int_t)info->options.max_source_pixels, "batch_patches",
                  info->options.batch_patches, "max_size_patches", info->max_size_patches);
    json_t *plan = json_pack("{sI sI sI sI sI sI}", "weights", (json_int_t)memory->weights, "activations",
                             (json_int_t)memory->activations, "transfers", (json_int_t)memory->transfers,
                             "video_decoders", (json_int_t)info->options.video_decoder_bytes, "pinned",
                             (json_int_t)memory->pinned, "decoding", (json_int_t)memory->decoding);
    /* token_cols is what a server calls it. token_columns is the same, and stays for programs that read it.
     */
    json_t *object =
        json_pack("{so ss ss ss si si si si si si sb so so}", "model", fv_json_text(info->model), "family",
                  info->family, "fingerprint", info->fingerprint, "numerics", info->numerics, "dim",
                  info->dim, "token_cols", info->token_cols, "token_columns", info->token_cols, "deepstack",
                  info->deepstack, "merge", info->merge, "patch", info->patch, "fixed_size", info->fixed_size,
                  "limits", limits, "memory", plan);
    json_object_set_new(object, "prefix_tokens", json_integer(info->prefix_tokens));
    json_object_set_new(object, "hidden_states", json_integer(info->hidden_states));
    if (info->label_count)
        json_object_update_new(object, json_pack("{so ss}", "labels",
                                                 fv_encode_labels(info->labels, info->label_count),
                                                 "classifier_fingerprint", info->classifier_fingerprint));
    if (info->max_text_tokens)
        json_object_update_new(object, json_pack("{ss si sf sf}", "text_fingerprint", info->text_fingerprint,
                                                 "max_text_tokens", info->max_text_tokens, "logit_scale",
                                                 info->logit_scale, "logit_bias", info->logit_bias));
    return object;
}

static void print_field(int indent, const char *key, json_t *value)
{
    enum { MOST_LISTED = 32 };
    if (!strcmp(key, "labels") && json_array_size(value) > MOST_LISTED) {
        printf("%-24s%zu, which --json lists\n", key, json_array_size(value));
        return;
    }
    char *dumped = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(7));
    const char *text = json_is_string(value)              ? json_string_value(value)
                       : json_is_object(value) && !indent ? ""
                                                          : dumped;
    char line[1024];
    snprintf(line, sizeof line, "%*s%-*s%s", indent, "", text && !*text ? 0 : 24 - indent, key,
             text ? text : "?");
    fv_sanitize_text(line);
    puts(line);
    free(dumped);
}

static void print_fields(json_t *object)
{
    const char *key, *inner_key;
    json_t *value, *inner;
    json_object_foreach(object, key, value)
    {
        print_field(0, key, value);
        json_object_foreach(value, inner_key, inner) print_field(2, inner_key, inner);
    }
}

static void print_memory_plan(const fovea_memory_plan *plan, uint64_t video_decoders)
{
    const struct {
        const char *name;
        uint64_t bytes;
        const char *note;
    } rows[] = {
        {"weights", plan->weights, ""},
        {"activations", plan->activations, "follows batch_patches and max_pixels"},
        {"transfers", plan->transfers, "follows staging_bytes too"},
        {"video decoders", video_decoders, "at most; set by video_decoder_bytes"},
        {"device total", plan->weights + plan->activations + plan->transfers + video_decoders,
         "a GPU's context and libraries come on top"},
        {"pinned", plan->pinned, ""},
        {"decoding", plan->decoding, "at most; set by decode_bytes"},
        {"host total", plan->pinned + plan->decoding, "a server's queues come on top"},
    };
    puts("memory plan");
    for (size_t i = 0; i < FV_COUNT(rows); i++)
        printf("  %-14s %10.1f MB%s%s\n", rows[i].name, (double)rows[i].bytes / 1e6,
               *rows[i].note ? "   " : "", rows[i].note);
}

static fovea_status describe_model(const fv_config *config, fovea_error *err)
{
    fovea_engine *engine;
    FV_TRY(fv_open_engine(fv_engine_options(config), &engine, err));
    json_t *object = model_json(fovea_describe(engine));
    const fovea_memory_plan plan = fovea_describe(engine)->memory;
    const uint64_t video_decoders = fovea_describe(engine)->options.video_decoder_bytes;
    fovea_close(engine);
    if (as_json || !object)
        return fv_print_json(object, err);
    json_object_del(object, "memory");
    print_fields(object);
    print_memory_plan(&plan, video_decoders);
    json_decref(object);
    return FOVEA_OK;
}

static fovea_status describe_server(fovea_error *err)
{
    fovea_client_options options = fv_remote_options(FV_OUTAGE_S, FV_TIMEOUT_S);
    options.no_shared_memory = true;
    fovea_client *client;
    FV_TRY(fovea_client_open(&options, &client, err));
    json_t *object = json_loads(fovea_client_info(client)->json, 0, NULL);
    fovea_client_close(client);
    json_object_del(object, "id");
    if (as_json || !object)
        return fv_print_json(object, err);
    print_fields(object);
    json_decref(object);
    return FOVEA_OK;
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    bool remote;
    if (fv_remote_or_model(call, &remote, err) != FOVEA_OK)
        return FV_EXIT_FAILED;
    return fv_exit_for(remote ? describe_server(err) : describe_model(&call->config, err));
}

const fv_command fv_info_command = {
    .name = "info",
    .summary = "describe a model and its memory plan, or a running server",
    .synopsis = "(--model M | --server ENDPOINT) [--json]",
    .about =
        "With --model, loads it as serve would and prints its shape, fingerprint, limits and memory plan. "
        "With --server, prints what a running server says of itself and of its first model, or of the one "
        "that "
        "--model names; given several servers, it checks that they agree on that model.",
    .examples = {"fovea info --model Qwen/Qwen3-VL-2B-Instruct --set max_pixels=1048576",
                 "fovea info --server tcp://127.0.0.1:5555 --json"},
    .groups = {{"Options", flags}, {"Connection", fv_remote_flags}},
    .settings = FV_ENGINE_SETTINGS,
    .run = run,
};
