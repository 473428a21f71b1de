#include "pipeline/hub/remote.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/module.h"

enum { MAX_REDIRECTS = 10, MAX_RETRIES = 3, FIRST_PAUSE_MS = 125, DEFAULT_TIMEOUT_S = 30, HEADER_SIZE = 512 };

/* What a request and its redirects have told. */
typedef struct answer {
    char commit[HEADER_SIZE], linked_etag[HEADER_SIZE],
        linked_size[HEADER_SIZE]; /* from the first response that has them */
    struct {
        char etag[HEADER_SIZE], length[HEADER_SIZE], range[HEADER_SIZE];
    } last;

    fv_receive_fn *receive; /* null for a HEAD request */
    void *user;
    fv_byte_range *wanted; /* shrinks as it arrives */
    uint64_t position;     /* in the file, of the body's next byte */
    bool receiving;
    fovea_error refusal; /* of the body */
} answer;

static bool is_web_url(const char *url)
{
    return !strncmp(url, "https://", 8) || !strncmp(url, "http://", 7);
}

static fovea_status read_endpoint(fv_remote *remote, fovea_error *err)
{
    const char *endpoint = fv_variable("HF_ENDPOINT");
    if (!endpoint)
        endpoint = "https://huggingface.co";
    size_t length = strlen(endpoint);
    while (length && endpoint[length - 1] == '/')
        length--;
    snprintf(remote->endpoint, sizeof remote->endpoint, "%.*s", (int)length, endpoint);
    if (length >= sizeof remote->endpoint || !is_web_url(remote->endpoint))
        return fv_fail(err, FOVEA_BAD_REQUEST, "HF_ENDPOINT is \"%.200s\": expected an http or https address",
                       endpoint);
    return FOVEA_OK;
}

static fovea_status read_token(fv_remote *remote, fovea_error *err)
{
    const char *token = fv_variable("HF_TOKEN"), *file = fv_variable("HF_TOKEN_PATH");
    const fv_path usual = fv_path_of("%s/token", remote->repository->home.text);
    if (token) {
        size_t length = strlen(token);
        while (length && strchr(" \r\n", token[length - 1]))
            length--;
        snprintf(remote->token, sizeof remote->token, "%.*s", (int)length, token);
    } else if (!fv_read_line(file ? file : usual.text, remote->token, sizeof remote->token)) {
        remote->token[0] = '\0';
    }
    for (const unsigned char *c = (const unsigned char *)remote->token; *c; c++)
        if (*c <= ' ' || *c > '~')
            return fv_fail(err, FOVEA_BAD_REQUEST, "the hub token in %s has a space or a control character",
                           token ? "HF_TOKEN" : "the token file");
    return FOVEA_OK;
}

static fv_http_settings read_http_settings(void)
{
    static const char *const bundles[] = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    const char *timeout = fv_variable("HF_HUB_DOWNLOAD_TIMEOUT");
    const long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
    fv_http_settings settings = {.ca_folder = fv_variable("SSL_CERT_DIR"),
                                 .timeout_s = seconds > 0 ? FV_MIN(seconds, 86400) : DEFAULT_TIMEOUT_S};
    for (size_t i = 0; i < FV_COUNT(bundles) && !settings.ca_file; i++)
        settings.ca_file = fv_variable(bundles[i]);
    struct stat bundle;
    if (settings.ca_file && stat(settings.ca_file, &bundle) == 0 && S_ISDIR(bundle.st_mode)) {
        settings.ca_folder = settings.ca_file;
        settings.ca_file = NULL;
    }
    return settings;
}

fovea_status fv_remote_open(fv_remote *remote, const fv_repository *repository, fovea_error *err)
{
    *remote = (fv_remote){.repository = repository};
    FV_TRY(read_endpoint(remote, err));
    FV_TRY(read_token(remote, err));
    const void *table;
    FV_TRY(fv_module_load("hub", FV_HTTP_VERSION, &table, err));
    remote->ops = table;
    const fv_http_settings settings = read_http_settings();
    return (remote->http = remote->ops->open(&settings, err)) ? FOVEA_OK : FOVEA_INTERNAL;
}

void fv_remote_close(fv_remote *remote)
{
    remote->ops->close(remote->http);
}

static void on_header(void *user, const char *name, const char *value)
{
    answer *a = user;
    const struct {
        const char *name;
        char *value;
    } wanted[] = {
        {"X-Repo-Commit", a->commit}, {"X-Linked-Etag", a->linked_etag},  {"X-Linked-Size", a->linked_size},
        {"ETag", a->last.etag},       {"Content-Length", a->last.length}, {"Content-Range", a->last.range},
    };
    for (size_t i = 0; i < FV_COUNT(wanted); i++)
        if (!strcasecmp(name, wanted[i].name) && !wanted[i].value[0])
            snprintf(wanted[i].value, HEADER_SIZE, "%s", value);
}

static bool on_body(void *user, long status, const void *data, size_t bytes)
{
    answer *a = user;
    fv_byte_range *wanted = a->wanted;
    if (!a->receiving && status == 206) { /* with 200, the server ignored the range and starts from 0 */
        char expected[40];
        const int length = snprintf(expected, sizeof expected, "bytes %" PRIu64 "-", wanted->begin);
        if (strncmp(a->last.range, expected, (size_t)length) != 0) {
            fv_error_set(&a->refusal, FOVEA_INTERNAL, "asked for %s, the server sent \"%.60s\"", expected,
                         a->last.range);
            return false;
        }
        a->position = wanted->begin;
    }
    a->receiving = true;
    const uint64_t start = a->position;
    a->position += bytes;
    const uint64_t end = FV_MIN(a->position, wanted->end);
    if (end > wanted->begin) {
        if (a->receive(a->user, (const char *)data + (wanted->begin - start), end - wanted->begin,
                       &a->refusal))
            return false;
        wanted->begin = end;
    }
    return a->position <= wanted->end;
}

/* Whether the URL has the endpoint's scheme, host and port. Only then may it see the token. */
static bool is_at_hub(const fv_remote *remote, const char *url)
{
    const char *host = strstr(remote->endpoint, "://") + 3;
    const size_t origin = (size_t)(strchrnul(host, '/') - remote->endpoint);
    return !strncmp(url, remote->endpoint, origin) && url[origin] == '/';
}

static fv_path url_of(const fv_remote *remote, const char *revision, const char *name)
{
    char escaped[3 * FV_HUB_NAME_SIZE], *end = escaped;
    for (; *revision; revision++)
        end = *revision == '/' ? mempcpy(end, "%2F", 3) : mempcpy(end, revision, 1);
    *end = '\0';
    return fv_path_of("%s/%s/resolve/%s/%s", remote->endpoint, remote->repository->name, escaped, name);
}

/* Follows redirects to the final status. A HEAD request stops as soon as it has the file's metadata. */
static fovea_status follow(fv_remote *remote, const char *url, answer *a, long *status, fovea_error *err)
{
    char range[48] = "";
    if (a->receive)
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, a->wanted->begin, a->wanted->end - 1);
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        const bool trusted = remote->token[0] && is_at_hub(remote, url);
        fv_http_exchange exchange = {.url = url,
                                     .token = trusted ? remote->token : NULL,
                                     .range = a->receive ? range : NULL,
                                     .user = a,
                                     .header = on_header,
                                     .body = a->receive ? on_body : NULL};
        memset(&a->last, 0, sizeof a->last);
        const fovea_status outcome = remote->ops->exchange(remote->http, &exchange, err);
        if (a->refusal.status)
            return fv_fail(err, a->refusal.status, "%s", a->refusal.message);
        FV_TRY(outcome);

        *status = exchange.status;
        if (!exchange.redirect || (!a->receive && a->commit[0] && a->linked_etag[0] && a->linked_size[0]))
            return FOVEA_OK;
        if (!is_web_url(exchange.redirect))
            return fv_fail(err, FOVEA_INTERNAL, "redirected to an address that is not http or https");
        url = exchange.redirect;
    }
    return fv_fail(err, FOVEA_INTERNAL, "redirected more than %d times", MAX_REDIRECTS);
}

/* Asks again, a few times, while the server says that it is overloaded or has failed. */
static fovea_status ask(fv_remote *remote, const char *url, answer *a, long *status, fovea_error *err)
{
    for (int retry = 0;; retry++) {
        FV_TRY(follow(remote, url, a, status, err));
        if ((*status != 429 && *status < 500) || retry == MAX_RETRIES)
            return FOVEA_OK;
        usleep(1000 * (FIRST_PAUSE_MS << retry));
    }
}

static fovea_status refuse(const fv_remote *remote, long status, fovea_error *err)
{
    if (status != 401 && status != 403)
        return fv_fail(err, FOVEA_INTERNAL, "the hub answered with status %ld", status);
    return fv_fail(
        err, FOVEA_BAD_REQUEST,
        "the hub answered with status %ld: the name is misspelt, or the model is private or gated and %s",
        status, remote->token[0] ? "the token does not open it" : "needs a token in HF_TOKEN");
}

static fovea_status read_file_headers(answer *a, fv_remote_file *file, fovea_error *err)
{
    char *etag = a->linked_etag[0] ? a->linked_etag : a->last.etag;
    etag += strncmp(etag, "W/", 2) ? 0 : 2;
    etag += *etag == '"';
    etag[strcspn(etag, "\"")] = '\0';
    const char *size = a->linked_size[0] ? a->linked_size : a->last.length;
    const size_t digits = strspn(size, "0123456789");

    if (!fv_is_hex(a->commit, FV_COMMIT_SIZE - 1))
        return fv_fail(err, FOVEA_INTERNAL, "X-Repo-Commit is \"%.80s\": expected a commit; is this a hub?",
                       a->commit);
    if (!fv_is_safe_name(etag))
        return fv_fail(err, FOVEA_INTERNAL, "the ETag is \"%.80s\": expected a hash", etag);
    if (!digits || digits > 15 || size[digits])
        return fv_fail(err, FOVEA_INTERNAL, "the size is \"%.80s\": expected a number of bytes", size);
    memcpy(file->commit, a->commit, sizeof file->commit);
    snprintf(file->etag, sizeof file->etag, "%.*s", (int)sizeof file->etag - 1, etag);
    file->bytes = strtoull(size, NULL, 10);
    file->exists = true;
    return FOVEA_OK;
}

fovea_status fv_remote_stat(fv_remote *remote, const char *revision, const char *name, fv_remote_file *file,
                            fovea_error *err)
{
    *file = (fv_remote_file){.name = name};
    answer a = {0};
    long status;
    FV_TRY(ask(remote, url_of(remote, revision, name).text, &a, &status, err));
    if (status == 404)
        return FOVEA_OK;
    return status < 400 ? read_file_headers(&a, file, err) : refuse(remote, status, err);
}

fovea_status fv_remote_read(fv_remote *remote, const fv_remote_file *file, fv_byte_range span,
                            fv_receive_fn *receive, void *user, fovea_error *err)
{
    const fv_path url = url_of(remote, file->commit, file->name);
    while (span.begin < span.end) {
        const uint64_t before = span.begin;
        answer a = {.receive = receive, .user = user, .wanted = &span};
        long status = 0;
        const fovea_status outcome = ask(remote, url.text, &a, &status, err);
        if (span.begin > before && !a.refusal.status)
            continue;
        FV_TRY(outcome);
        if (status != 200 && status != 206)
            return refuse(remote, status, err);
        return fv_fail(err, FOVEA_INTERNAL, "the server stopped at byte %" PRIu64 " of %" PRIu64, span.begin,
                       file->bytes);
    }
    return FOVEA_OK;
}

static fovea_status append(void *user, const void *data, size_t bytes, fovea_error *err)
{
    (void)err;
    void **next = user;
    *next = mempcpy(*next, data, bytes);
    return FOVEA_OK;
}

fovea_status fv_remote_copy(fv_remote *remote, const fv_remote_file *file, fv_byte_range span, void *memory,
                            fovea_error *err)
{
    return fv_remote_read(remote, file, span, append, (void *)&memory, err);
}
