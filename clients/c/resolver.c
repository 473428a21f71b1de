#include "clients/c/resolver.h"

#include <arpa/inet.h>
#include <math.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"

enum {
    MAX_HOST = 253,
    MAX_PATH = 107,
    CHECK_MS = 5, /* how often to see whether the thread has finished */
};

typedef struct target {
    char place[MAX_HOST + 1]; /* a host, or a path */
    char port[6];             /* empty for a path */
} target;

struct fv_resolver {
    target *targets;
    size_t count;
    bool has_names;   /* without them, the first list of addresses is final */
    bool listed;      /* whether a list has been returned */
    bool looking;     /* whether the thread has yet to be joined */
    double looked_ms; /* when the last list was returned */
    pthread_t thread;
    atomic_bool done; /* the thread owns `found` until it sets this */
    fv_addresses found;
};

static bool skip(const char **text, const char *prefix)
{
    const bool has = !strncmp(*text, prefix, strlen(prefix));
    *text += has ? strlen(prefix) : 0;
    return has;
}

static bool parse(const char *text, const char *end, target *out)
{
    *out = (target){0};
    if (skip(&text, "ipc://")) {
        snprintf(out->place, sizeof out->place, "%.*s", (int)(end - text), text);
        return end > text && end - text <= MAX_PATH;
    }
    skip(&text, "tcp://");
    const char *colon = memrchr(text, ':', (size_t)(end - text));
    char *after;
    const long port = colon ? strtol(colon + 1, &after, 10) : 0;
    if (port < 1 || port > 65535 || after != end)
        return false;
    const bool bracketed = *text == '[' && colon[-1] == ']';
    const int length = (int)(colon - text) - 2 * bracketed;
    if (length < 1 || length > MAX_HOST)
        return false;
    snprintf(out->place, sizeof out->place, "%.*s", length, text + bracketed);
    snprintf(out->port, sizeof out->port, "%ld", port);
    return !strpbrk(out->place, bracketed ? "/* " : "/* :");
}

static bool is_name(const target *where)
{
    struct in6_addr number;
    return *where->port && inet_pton(AF_INET, where->place, &number) != 1 && !strchr(where->place, ':');
}

/* `list` is one endpoint, or several between commas. */
static fovea_status add_targets(fv_resolver *self, const char *list, fovea_error *err)
{
    for (const char *end = list; end == list || *end++;) {
        const char *text = end + strspn(end, " ");
        end = strchrnul(text, ',');
        target *grown = reallocarray(self->targets, self->count + 1, sizeof *grown);
        if (!grown)
            return fv_fail_memory(err);
        self->targets = grown;
        if (!parse(text, end, &grown[self->count]))
            return fv_fail(
                err, FOVEA_BAD_REQUEST,
                "\"%.*s\" is no endpoint: expected tcp://HOST:PORT, or ipc://PATH of up to %d bytes",
                (int)(end - text), text, MAX_PATH);
        self->has_names |= is_name(&grown[self->count++]);
    }
    if (self->count > FV_MAX_REPLICAS)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%zu endpoints: the limit is %d", self->count,
                       FV_MAX_REPLICAS);
    return FOVEA_OK;
}

fovea_status fv_resolver_open(const fovea_client_options *options, fv_resolver **resolver, fovea_error *err)
{
    fv_resolver *self = calloc(1, sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    fovea_status status = FOVEA_OK;
    if (options->endpoint || !options->endpoint_count)
        status = add_targets(self, options->endpoint ? options->endpoint : "tcp://127.0.0.1:5555", err);
    for (size_t i = 0; i < options->endpoint_count && status == FOVEA_OK; i++)
        status = add_targets(self, options->endpoints[i], err);
    if (status == FOVEA_OK)
        *resolver = self;
    else
        fv_resolver_close(self);
    return status;
}

void fv_resolver_close(fv_resolver *resolver)
{
    if (!resolver)
        return;
    if (resolver->looking)
        pthread_join(resolver->thread, NULL);
    free(resolver->targets);
    free(resolver);
}

static void list_address(fv_addresses *found, const char *place, const char *port)
{
    char address[FV_ADDRESS_SIZE];
    if (*port)
        snprintf(address, sizeof address, strchr(place, ':') ? "tcp://[%.100s]:%s" : "tcp://%.100s:%s", place,
                 port);
    else
        snprintf(address, sizeof address, "ipc://%.*s", MAX_PATH, place);
    for (size_t i = 0; i < found->count; i++)
        if (!strcmp(found->at[i], address))
            return;
    if (found->count < FV_MAX_REPLICAS)
        memcpy(found->at[found->count++], address, sizeof address);
}

static void list_name(fv_addresses *found, const target *where)
{
    struct addrinfo *answers = NULL;
    const int code =
        getaddrinfo(where->place, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answers);
    if (code) {
        fv_error_set(&found->error, FOVEA_DEADLINE, "cannot look up %s: %s", where->place,
                     gai_strerror(code));
        return;
    }
    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next) {
        char number[NI_MAXHOST];
        if (!getnameinfo(answer->ai_addr, answer->ai_addrlen, number, sizeof number, NULL, 0, NI_NUMERICHOST))
            list_address(found, number, where->port);
    }
    freeaddrinfo(answers);
}

static void *look_up(void *argument)
{
    fv_resolver *self = argument;
    self->found.count = 0;
    self->found.error.status = FOVEA_OK;
    for (const target *where = self->targets; where < self->targets + self->count; where++) {
        if (is_name(where))
            list_name(&self->found, where);
        else
            list_address(&self->found, where->place, where->port);
    }
    self->done = true;
    return NULL;
}

const fv_addresses *fv_resolver_poll(fv_resolver *resolver, double period_ms, double *wake_ms)
{
    if (resolver->listed && !resolver->has_names)
        return NULL;
    const double now = fv_now_ms();
    if (!resolver->looking && (!resolver->listed || now >= resolver->looked_ms + period_ms)) {
        resolver->looking = resolver->has_names && fv_thread_start(&resolver->thread, "fovea-lookup", look_up,
                                                                   resolver, NULL) == FOVEA_OK;
        if (!resolver->looking)
            look_up(resolver);
    }
    if (!resolver->done) {
        *wake_ms = fmin(*wake_ms, resolver->looking ? now + CHECK_MS : resolver->looked_ms + period_ms);
        return NULL;
    }
    if (resolver->looking)
        pthread_join(resolver->thread, NULL);
    resolver->done = resolver->looking = false;
    resolver->listed = true;
    resolver->looked_ms = now;
    *wake_ms = fmin(*wake_ms, now + period_ms);
    return &resolver->found;
}
