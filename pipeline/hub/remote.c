#include "pipeline/hub/remote.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/module.h"

enum { MAX_REDIRECTS = 10, HEADER_SIZE = 512, MAX_JSON_BYTES = 64 << 20 };

/* The retries and their pauses are huggingface_hub's. The hub's rate limits last for five minutes. */
enum { MAX_RETRIES = 5, FIRST_PAUSE_S = 1, LONGEST_PAUSE_S = 8, LONGEST_WAIT_S = 600 };

/* What a request and its redirects have told. */
typedef struct answer {
    struct {
        char commit[HEADER_SIZE], etag[HEADER_SIZE], size[HEADER_SIZE];
    } linked; /* from the first response that has them */
    struct {
        char etag[HEADER_SIZE], length[HEADER_SIZE], range[HEADER_SIZE];
        char retry_after[HEADER_SIZE], rate_limit[HEADER_SIZE];
        char error_code[HEADER_SIZE], error_message[HEADER_SIZE];
    } last;
    long status;

    fv_receive_fn *receive; /* null for a HEAD request */
    void *user;
    fv_byte_range *wanted; /* shrinks as it arrives */
    bool ranged;           /* the request names that range */
    uint64_t position;     /* in the file, of the body's next byte */
    bool receiving;
    fovea_error refusal; /* of the body */
} answer;

fovea_status fv_remote_open(fv_remote *remote, const fv_repository *repository, fovea_error *err)
{
    *remote = (fv_remote){.repository = repository};
    FV_TRY(fv_read_hub_access(repository, &remote->access, err));
    const void *table;
    FV_TRY(fv_module_load("hub", FV_HTTP_VERSION, &table, err));
    remote->ops = table;
    return (remote->http = remote->ops->open(&remote->access.http, err)) ? FOVEA_OK : FOVEA_INTERNAL;
}

void fv_remote_close(fv_remote *remote)
{
    if (remote->http)
        remote->ops->close(remote->http);
}

static void on_header(void *user, const char *name, const char *value)
{
    answer *a = user;
    const struct {
        const char *name;
        char *value;
    } wanted[] = {
        {"X-Repo-Commit", a->linked.commit},  {"X-Linked-Etag", a->linked.etag},
        {"X-Linked-Size", a->linked.size},    {"ETag", a->last.etag},
        {"Content-Length", a->last.length},   {"Content-Range", a->last.range},
        {"Retry-After", a->last.retry_after}, {"RateLimit", a->last.rate_limit},
        {"X-Error-Code", a->last.error_code}, {"X-Error-Message", a->last.error_message},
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
    const char *host = strstr(remote->access.endpoint, "://") + 3;
    const size_t origin = (size_t)(strchrnul(host, '/') - remote->access.endpoint);
    return !strncmp(url, remote->access.endpoint, origin) && url[origin] == '/';
}

static fv_path url_of(const fv_remote *remote, const char *revision, const char *name)
{
    char escaped[3 * FV_HUB_NAME_SIZE], *end = escaped;
    for (; *revision; revision++)
        end = *revision == '/' ? mempcpy(end, "%2F", 3) : mempcpy(end, revision, 1);
    *end = '\0';
    return fv_path_of("%s/%s/resolve/%s/%s", remote->access.endpoint, remote->repository->name, escaped,
                      name);
}

/* Follows redirects to the final status. A HEAD request stops as soon as it has the file's metadata. */
static fovea_status follow(fv_remote *remote, const char *url, answer *a, fovea_error *err)
{
    memset(&a->linked, 0, sizeof a->linked);
    a->position = 0;
    a->receiving = false;
    char range[48] = "";
    if (a->ranged)
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, a->wanted->begin, a->wanted->end - 1);
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        const bool trusted = remote->access.token[0] && is_at_hub(remote, url);
        fv_http_exchange exchange = {.url = url,
                                     .token = trusted ? remote->access.token : NULL,
                                     .range = a->ranged ? range : NULL,
                                     .user = a,
                                     .header = on_header,
                                     .body = a->receive ? on_body : NULL};
        memset(&a->last, 0, sizeof a->last);
        const fovea_status outcome = remote->ops->exchange(remote->http, &exchange, err);
        if (a->refusal.status)
            return fv_fail(err, a->refusal.status, "%s", a->refusal.message);
        FV_TRY(outcome);

        a->status = exchange.status;
        if (!exchange.redirect ||
            (!a->receive && a->linked.commit[0] && a->linked.etag[0] && a->linked.size[0]))
            return FOVEA_OK;
        if (!fv_is_web_url(exchange.redirect))
            return fv_fail(err, FOVEA_INTERNAL, "redirected to an address that is not http or https");
        url = exchange.redirect;
    }
    return fv_fail(err, FOVEA_INTERNAL, "redirected more than %d times", MAX_REDIRECTS);
}

static bool is_passing(long status)
{
    return status == 408 || status == 429 || status >= 500;
}

/* Returns -1 unless the text begins with a number of seconds. */
static long seconds_in(const char *text)
{
    const long seconds = *text >= '0' && *text <= '9' ? strtol(text, NULL, 10) : -1;
    return FV_MIN(seconds, INT_MAX);
}

/* A spent limit reads RateLimit: "api";r=0;t=55, where t has been rounded down. */
static long pause_before(int retry, const answer *a)
{
    const char *left = strstr(a->last.rate_limit, "r="), *reset = left ? strstr(left, "t=") : NULL;
    if (a->status == 429 && reset && seconds_in(left + 2) == 0 && seconds_in(reset + 2) >= 0)
        return seconds_in(reset + 2) + 1;
    const long asked = seconds_in(a->last.retry_after);
    return asked >= 0 ? asked : FV_MIN(FIRST_PAUSE_S << retry, LONGEST_PAUSE_S);
}

static fovea_status refuse(const fv_remote *remote, const answer *a, fovea_error *err)
{
    const bool closed = a->status == 401 || a->status == 403;
    const char *remedy = remote->access.token[0]         ? "the token does not open it"
                         : remote->access.token_withheld ? "HF_HUB_DISABLE_IMPLICIT_TOKEN withholds the token"
                                                         : "needs a token in HF_TOKEN";
    const char *cause = !strcmp(a->last.error_code, "GatedRepo")
                            ? ": the model is gated and "
                            : ": the name is misspelt, or the model is private or gated and ";
    const char *said = a->last.error_message[0] ? a->last.error_message : a->last.error_code;
    const fovea_status status = closed || a->status == 404 ? FOVEA_BAD_REQUEST : FOVEA_INTERNAL;
    return fv_fail(err, status, "the hub answered with status %ld%s%s%s%.200s", a->status,
                   closed ? cause : "", closed ? remedy : "", *said ? ". It says: " : "", said);
}

/* Asks again while the network fails, or the server says that it is overloaded or has failed. An exchange
 * that brought some of the wanted bytes ends the call, so that the next one has all its retries. */
static fovea_status ask(fv_remote *remote, const char *url, answer *a, fovea_error *err)
{
    const uint64_t first = a->wanted ? a->wanted->begin : 0;
    for (int retry = 0;; retry++) {
        fovea_error why;
        const fovea_status outcome = follow(remote, url, a, &why);
        if (outcome == FOVEA_OK && !is_passing(a->status))
            return FOVEA_OK;
        if (outcome == FOVEA_OK)
            refuse(remote, a, &why);
        const bool passing = outcome == FOVEA_OK || (outcome == FOVEA_BUSY && !remote->may_be_unreachable);
        const fovea_status status = why.status == FOVEA_BUSY ? FOVEA_INTERNAL : why.status;
        if (!passing || retry == MAX_RETRIES || (a->wanted && a->wanted->begin > first))
            return fv_fail(err, status, "%s", why.message);
        const long pause = pause_before(retry, a);
        if (pause > LONGEST_WAIT_S)
            return fv_fail(err, status, "%s, and wants a pause of %ld s; fovea waits for at most %d",
                           why.message, pause, LONGEST_WAIT_S);
        fv_log(FV_LOG_WARNING, "%s: %s; asking again in %ld s", remote->repository->name, why.message, pause);
        sleep((unsigned)pause);
    }
}

static fovea_status read_file_headers(answer *a, fv_remote_file *file, fovea_error *err)
{
    char *etag = a->linked.etag[0] ? a->linked.etag : a->last.etag;
    etag += strncmp(etag, "W/", 2) ? 0 : 2;
    etag += *etag == '"';
    etag[strcspn(etag, "\"")] = '\0';
    const char *size = a->linked.size[0] ? a->linked.size : a->last.length;
    const size_t digits = strspn(size, "0123456789");

    if (!fv_is_hex(a->linked.commit, FV_COMMIT_SIZE - 1))
        return fv_fail(err, FOVEA_INTERNAL, "X-Repo-Commit is \"%.80s\": expected a commit; is this a hub?",
                       a->linked.commit);
    if (!fv_is_safe_name(etag))
        return fv_fail(err, FOVEA_INTERNAL, "the ETag is \"%.80s\": expected a hash", etag);
    if (!digits || digits > 15 || size[digits])
        return fv_fail(err, FOVEA_INTERNAL, "the size is \"%.80s\": expected a number of bytes", size);
    memcpy(file->commit, a->linked.commit, sizeof file->commit);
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
    FV_TRY(ask(remote, url_of(remote, revision, name).text, &a, err));
    /* A mirror may give no code. */
    if (a.status == 404 && (!a.last.error_code[0] || !strcmp(a.last.error_code, "EntryNotFound")))
        return FOVEA_OK;
    return a.status < 400 ? read_file_headers(&a, file, err) : refuse(remote, &a, err);
}

fovea_status fv_remote_read(fv_remote *remote, const fv_remote_file *file, fv_byte_range span,
                            fv_receive_fn *receive, void *user, fovea_error *err)
{
    const fv_path url = url_of(remote, file->commit, file->name);
    while (span.begin < span.end) {
        const uint64_t before = span.begin;
        answer a = {.receive = receive, .user = user, .wanted = &span, .ranged = true};
        const fovea_status outcome = ask(remote, url.text, &a, err);
        if (span.begin > before && !a.refusal.status)
            continue;
        FV_TRY(outcome);
        if (a.status != 200 && a.status != 206)
            return refuse(remote, &a, err);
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

/* Frees the text. */
static fovea_status parse(char *text, size_t bytes, fovea_status status, json_t **document, fovea_error *err)
{
    json_error_t syntax;
    *document = status == FOVEA_OK ? json_loadb(text, bytes, 0, &syntax) : NULL;
    free(text);
    if (status == FOVEA_OK && !*document)
        return fv_fail(err, FOVEA_BAD_REQUEST, "not JSON at line %d: %s", syntax.line, syntax.text);
    return status;
}

fovea_status fv_remote_json(fv_remote *remote, const fv_remote_file *file, json_t **document,
                            fovea_error *err)
{
    *document = NULL;
    if (file->bytes > MAX_JSON_BYTES)
        return fv_fail(err, FOVEA_BAD_REQUEST, "has over %d bytes", MAX_JSON_BYTES);
    char *text = malloc(file->bytes + 1);
    if (!text)
        return fv_fail_memory(err);
    const fovea_status status = fv_remote_copy(remote, file, (fv_byte_range){0, file->bytes}, text, err);
    return parse(text, file->bytes, status, document, err);
}

fovea_status fv_remote_query(fv_remote *remote, const char *query, json_t **document, fovea_error *err)
{
    char *text = malloc(MAX_JSON_BYTES);
    if (!text)
        return fv_fail_memory(err);
    const fv_path url =
        fv_path_of("%s/api/models/%s/%s", remote->access.endpoint, remote->repository->name, query);
    void *next = text;
    fv_byte_range room = {0, MAX_JSON_BYTES};
    answer a = {.receive = append, .user = (void *)&next, .wanted = &room};
    fovea_status status = ask(remote, url.text, &a, err);
    if (status == FOVEA_OK && a.status != 200)
        status = fv_fail(err, FOVEA_INTERNAL, "the hub's API answered with status %ld", a.status);
    return parse(text, room.begin, status, document, err);
}
