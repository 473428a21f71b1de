#include "clients/cli/load/target.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"
#include "base/module.h"
#include "clients/cli/request/remote.h"
#include "protocol/fields.h"

/* ---- ZeroMQ ---- */

static fovea_status open_client(const fv_load_target *target, void **client, fovea_error *err)
{
    return fovea_client_open(&target->options, (fovea_client **)client, err);
}

static void close_client(void *client)
{
    fovea_client_close(client);
}

static const fovea_server_info *describe(const void *client)
{
    return fovea_client_info(client);
}

static fovea_status send_query(void *client, const fovea_query *query, fovea_error *err)
{
    return fovea_client_send(client, query, err);
}

static fovea_reply *receive(void *client, double wait_ms)
{
    return fovea_client_receive(client, wait_ms);
}

static size_t count_pending(const void *client)
{
    return fovea_client_pending(client);
}

static const fv_load_transport zeromq = {
    NULL, open_client, close_client, describe, send_query, receive, count_pending, fovea_reply_free,
};

/* ---- HTTP ---- */

static fovea_status refuse_fields(const fv_field *table, const void *sent, fovea_error *err)
{
    char shown[FV_FLAG_NAME_SIZE];
    for (const fv_field *field = table; field->name; field++)
        if (fv_field_is_sent(field, sent))
            return fv_fail(
                err, FOVEA_BAD_REQUEST,
                "--%s does not go with the HTTP API, which gives pooled f32 vectors of whole files and texts",
                fv_flag_shown(field->name, shown));
    return FOVEA_OK;
}

/* A flag that the API would ignore makes the test measure something else than was meant. */
static fovea_status check_request(const fv_request_flags *request, fovea_error *err)
{
    fovea_query query = request->query;
    fovea_query_item item = request->item;
    query.normalize = false;
    if (!strcmp(query.dtype, "f32"))
        query.dtype = NULL;
    if (query.output && !strcmp(query.output, "pooled"))
        query.output = NULL;
    if (item.type && fv_choice_index("auto|image|video|text", item.type) >= 0)
        item.type = NULL;
    FV_TRY(refuse_fields(fv_request_fields, &query, err));
    return refuse_fields(fv_item_fields, &item, err);
}

/* The file may be the server's own, which has a key or a comment on each line. */
static fovea_status read_key(const char *path, const char **key, fovea_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: %s", path, strerror(errno));
    char *line = NULL;
    for (size_t room = 0; !*key && getline(&line, &room, file) >= 0;) {
        const char *word = line + strspn(line, " \t\r\n");
        if (*word && *word != '#')
            *key = strndup(word, strcspn(word, " \t\r\n"));
    }
    free(line);
    fclose(file);
    return *key ? FOVEA_OK : fv_fail(err, FOVEA_BAD_REQUEST, "%s holds no key", path);
}

fovea_status fv_load_target_prepare(fv_load_target *target, const char *key_file,
                                    const fv_request_flags *request, const fv_load_transport **transport,
                                    fovea_error *err)
{
    const fovea_client_options *options = &target->options;
    *transport = &zeromq;
    if (!options->endpoint_count || !fv_is_url(options->endpoints[0]))
        return key_file
                   ? fv_fail(err, FOVEA_BAD_REQUEST, "--api-key-file goes with --server http://HOST:PORT")
                   : FOVEA_OK;
    if (options->endpoint_count > 1 || strchr(options->endpoints[0], ','))
        return fv_fail(err, FOVEA_BAD_REQUEST, "over HTTP, --server takes one URL");
    if (!options->impatient || options->server_key || options->client_key)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "--retry, --server-key and --client-key do not go with the HTTP API");
    FV_TRY(check_request(request, err));
    if (key_file)
        FV_TRY(fv_blame_flag("api-key-file", read_key(key_file, &target->api_key, err), err));
    return fv_module_load("api_client", FV_LOAD_TRANSPORT_VERSION, (const void **)transport, err);
}
