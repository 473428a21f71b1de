#include "clients/cli/request/remote.h"

#include <string.h>

static struct {
    fovea_client_options options;
    fv_words servers;
    double wait_s, outage_s, timeout_s;
} given;

const fv_flag fv_remote_flags[] = {
    {"server", "ENDPOINT", "[tcp://]HOST:PORT or ipc://PATH; repeat it, or use commas, for replicas",
     .list = &given.servers},
    {"server-key", "FILE", "the server's public key, which turns encryption on",
     .text = &given.options.server_key},
    {"client-key", "FILE", "your secret key, for a server that lists its clients",
     .text = &given.options.client_key},
    {"wait", "S", "for a server to come up (default 5)", .real = &given.wait_s,
     .allowed = {FV_SECONDS, 0, 86400, .above_low = true}},
    {"outage", "S", "for a server to come back (default 120; in a load test without --retry, 5; in watch, 1)",
     .real = &given.outage_s, .allowed = {FV_SECONDS, 0, 86400, .above_low = true}},
    {"timeout", "S", "for each request's answer (default 3600; in a load test and in watch, 60)",
     .real = &given.timeout_s, .allowed = {FV_SECONDS, 0, 86400, .above_low = true}},
    {"no-shm", NULL, "do not take replies through shared memory", .on = &given.options.no_shared_memory},
    {0},
};

fovea_client_options fv_remote_options(double outage_s, double timeout_s)
{
    fovea_client_options options = given.options;
    options.endpoints = given.servers.at;
    options.endpoint_count = (size_t)given.servers.count;
    options.connect_timeout_ms = given.wait_s * 1e3;
    options.outage_ms = (given.outage_s > 0 ? given.outage_s : outage_s) * 1e3;
    options.timeout_ms = (given.timeout_s > 0 ? given.timeout_s : timeout_s) * 1e3;
    return options;
}

bool fv_is_url(const char *endpoint)
{
    return !strncmp(endpoint, "http://", 7) || !strncmp(endpoint, "https://", 8);
}

fovea_status fv_remote_or_model(const fv_invocation *call, bool *remote, fovea_error *err)
{
    *remote = given.servers.count > 0;
    given.options.model = call->model_flag;
    if (*remote && call->other_settings)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "--server excludes every setting but --model: the server has its own");
    if (*remote && fv_is_url(given.servers.at[0]))
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "%s is no ZeroMQ endpoint, such as tcp://127.0.0.1:5555: only `fovea load` speaks HTTP",
            given.servers.at[0]);
    if (!*remote && !call->config.model)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give --model FOLDER, --model ORG/NAME or --server ENDPOINT");
    return FOVEA_OK;
}
