/* Runs the C client for tests/clients/drivers.py, on a simulated clock and with a simulated name server.
 *
 * Each line of standard input is a command, followed by NAME=VALUE words:
 *
 *     open     the fields of fovea_client_options; it closes the previous client
 *     send     the fields of fovea_query, a `payload`, and the number of `files` that hold it,
 *              or of its `crops`
 *     cancel   tag
 *     quit     closes the client and exits
 *     advance  ms, by which the clock moves
 *     list     mask, whose bit N says that every host name has the address 127.0.0.(N + 1)
 *
 * Each line of standard output is an event in JSON: "opened", "reply", or "idle". Every command gets one
 * "idle", once the client has acted on it and is about to sleep. */
#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <fovea/client.h>
#include <jansson.h>

#include "base/common.h"

enum { MAX_WORDS = 16, MAX_FILES = 4, MAX_FDS = 16, MAX_VALUES = 64, ADDRESSES = 2 };

static fovea_client *client;
static atomic_llong clock_ns = 1000000000000;
static atomic_int listed_mask, lookups;

/* ---- Commands and events ---- */

static char *words[MAX_WORDS + 1]; /* of the current command, ending with null */
static bool owes_idle;

static void read_command(void)
{
    static char line[4096];
    char *rest = fgets(line, sizeof line, stdin);
    memset(words, 0, sizeof words);
    for (size_t i = 0; rest && i < MAX_WORDS; i++)
        words[i] = strsep(&rest, " \n");
    if (!words[0])
        words[0] = "quit";
    owes_idle = true;
}

static bool is_command(const char *name)
{
    return !strcmp(words[0], name);
}

static const char *text(const char *name)
{
    const size_t length = strlen(name);
    for (char **word = words + 1; *word; word++)
        if (!strncmp(*word, name, length) && (*word)[length] == '=')
            return *word + length + 1;
    return NULL;
}

static double number(const char *name)
{
    const char *value = text(name);
    return value ? strtod(value, NULL) : 0;
}

static void emit(json_t *event)
{
    if (json_dumpf(event, stdout, 0) != 0 || putchar('\n') == EOF || fflush(stdout) != 0)
        abort();
    json_decref(event);
}

static json_t *describe_error(const char *event, const fovea_error *error)
{
    return json_pack("{ss ss ss}", "event", event, "code", fovea_status_name(error->status), "message",
                     error->status ? error->message : "");
}

static json_t *describe_array(const fovea_array *array)
{
    json_t *values = json_array(), *timestamps = json_array();
    const int64_t columns = array->shape[array->rank - 1];
    const int64_t rows = (int64_t)(array->bytes / fovea_row_bytes(array->dtype, columns));
    float decoded[MAX_VALUES];
    if (rows * columns > MAX_VALUES)
        abort();
    fovea_rows_to_floats(decoded, array->data, array->dtype, rows, columns);
    for (int64_t i = 0; i < rows * columns; i++)
        json_array_append_new(values, json_real(decoded[i]));
    for (int i = 0; array->timestamps && i < array->grid_thw[0]; i++)
        json_array_append_new(timestamps, json_real(array->timestamps[i]));
    return json_pack("{so so sI}", "values", values, "timestamps", timestamps, "first_row",
                     (json_int_t)array->first_row);
}

static void emit_reply(const fovea_reply *reply)
{
    const fovea_array *item = reply->count ? reply->items : NULL;
    json_t *event = describe_error("reply", item ? &item->error : &reply->error);
    json_object_update_new(
        event, json_pack("{sI sb sb sb si sf sf ss sI}", "tag", (json_int_t)reply->tag, "more", reply->more,
                         "lost", reply->lost, "malformed", reply->malformed, "attempts", reply->attempts,
                         "elapsed_ms", reply->elapsed_ms, "retry_after_ms", reply->retry_after_ms, "endpoint",
                         reply->endpoint, "pending", (json_int_t)fovea_client_pending(client)));
    if (item && item->error.status == FOVEA_OK)
        json_object_update_new(event, describe_array(item));
    emit(event);
}

/* ---- What the linker's --wrap gives the client in place of the C library's functions ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typedef int ppoll_fn(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask);
ppoll_fn __real_ppoll, __wrap_ppoll, __wrap___ppoll_chk;
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found);
void __wrap_freeaddrinfo(struct addrinfo *found);

/* No two readings are equal, as with a real clock, but otherwise only `advance` moves it. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    const long long ns = atomic_fetch_add(&clock_ns, 100);
    *now = (struct timespec){ns / 1000000000, ns % 1000000000};
    return 0;
}

/* Sleeps on the simulated clock, so that a client which asks to be woken too late fails its test. A command
 * that must call the client interrupts the sleep, as a signal would. */
int __wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    const long long wait_ns = timeout->tv_sec * 1000000000LL + timeout->tv_nsec, end_ns = clock_ns + wait_ns;
    if (count > MAX_FDS)
        abort();
    if (!wait_ns)
        return __real_ppoll(fds, count, timeout, mask);
    /* The client checks on its look-up thread with short sleeps, so those also end in real time. */
    const struct timespec *real_wait = wait_ns <= 5000000 ? &(struct timespec){.tv_nsec = 2000000} : NULL;
    struct pollfd all[MAX_FDS + 1];
    for (nfds_t i = 0; i < count; i++) {
        fds[i].revents = 0;
        all[i] = fds[i];
    }
    all[count] = (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};

    while (clock_ns < end_ns) {
        if (owes_idle)
            emit(json_pack("{ss si}", "event", "idle", "lookups", (int)lookups));
        owes_idle = false;
        if (__real_ppoll(all, count + 1, real_wait, mask) <= 0)
            return 0;
        if (!all[count].revents)
            return __real_ppoll(fds, count, &(struct timespec){0}, mask);
        read_command();
        if (is_command("advance")) {
            clock_ns += llround(number("ms") * 1e6);
        } else if (is_command("list")) {
            listed_mask = (int)number("mask");
        } else if (is_command("quit") && !client) {
            exit(0); /* fovea_client_open cannot be interrupted */
        } else {
            errno = EINTR;
            return -1;
        }
        /* The next command may come at once, and must not keep the client from its sockets. */
        const int ready = __real_ppoll(fds, count, &(struct timespec){0}, mask);
        if (ready)
            return ready;
    }
    return 0;
}

/* With _FORTIFY_SOURCE, the client calls this instead. */
int __wrap___ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    return __wrap_ppoll(fds, count, timeout, mask);
}

int __wrap_getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    (void)name, (void)port, (void)hints;
    static struct sockaddr_in addresses[ADDRESSES];
    static struct addrinfo answers[ADDRESSES];
    const int mask = listed_mask;
    lookups++;
    *found = NULL;
    for (uint32_t i = 0; i < ADDRESSES; i++) {
        if (!(mask >> i & 1))
            continue;
        addresses[i] =
            (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK + i)};
        answers[i] = (struct addrinfo){.ai_addr = (struct sockaddr *)&addresses[i],
                                       .ai_addrlen = sizeof addresses[i],
                                       .ai_next = *found};
        *found = &answers[i];
    }
    return *found ? 0 : EAI_NONAME;
}

void __wrap_freeaddrinfo(struct addrinfo *found)
{
    (void)found;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* ---- The commands that call the client ---- */

static void open_client(void)
{
    const fovea_client_options options = {
        .endpoint = text("endpoint"),
        .server_key = text("server_key"),
        .fingerprint = text("fingerprint"),
        .model = text("model"),
        .connect_timeout_ms = number("connect_timeout_ms"),
        .timeout_ms = number("timeout_ms"),
        .outage_ms = number("outage_ms"),
        .silence_ms = number("silence_ms"),
        .lookup_ms = number("lookup_ms"),
        .impatient = number("impatient") != 0,
    };
    fovea_client_close(client);
    fovea_error err = {0};
    err.status = fovea_client_open(&options, &client, &err);
    emit(describe_error("opened", &err));
}

/* A request that fovea_client_send refuses is reported as a reply, after no attempts. */
static void send_query(void)
{
    const char *payload = text("payload");
    fovea_file files[MAX_FILES];
    for (size_t i = 0; i < MAX_FILES; i++)
        files[i] = (fovea_file){payload, payload ? strlen(payload) : 0};
    static const int boxes[100][4];
    const fovea_query_item cropped = {
        .type = "image", .crops = *boxes, .crop_count = FV_MIN((size_t)number("crops"), FV_COUNT(boxes))};
    const fovea_query query = {
        .files = files,
        .file_count = (size_t)FV_CLAMP(number("files"), 1, MAX_FILES),
        .items = cropped.crop_count ? &cropped : NULL,
        .item_count = cropped.crop_count > 0,
        .priority = (int)number("priority"),
        .deadline_ms = number("deadline_ms"),
        .stream = text("stream"),
        .model = text("model"),
        .parts = number("parts") != 0,
        .tag = (uint64_t)number("tag"),
    };
    fovea_reply refusal = {.tag = query.tag, .endpoint = ""};
    if (fovea_client_send(client, &query, &refusal.error) != FOVEA_OK)
        emit_reply(&refusal);
}

int main(void)
{
    for (;;) {
        words[0] = "none";
        fovea_reply *reply = client ? fovea_client_receive(client, INFINITY) : NULL;
        if (!client)
            __wrap_ppoll(NULL, 0, &(struct timespec){.tv_sec = 1}, NULL);
        if (reply)
            emit_reply(reply);
        fovea_reply_free(reply);

        if (is_command("open"))
            open_client();
        else if (is_command("send"))
            send_query();
        else if (is_command("cancel"))
            fovea_client_cancel(client, (uint64_t)number("tag"));
        else if (is_command("quit"))
            break;
    }
    fovea_client_close(client);
    return 0;
}
