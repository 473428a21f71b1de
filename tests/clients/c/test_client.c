#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <fovea/client.h>

#include "base/clock.h"
#include "base/common.h"
#include "tests/clients/c/mock_server.h"

enum { PATIENCE_MS = 60000 }; /* only a failing test waits this long */

static mock_server a, b; /* on one port, of 127.0.0.1 and of 127.0.0.2 */
static fovea_client *client;
static fovea_error err;

/* ---- A name server in which every name has the first `listed` of those addresses ---- */

static atomic_int listed;

int __wrap_getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found);
void __wrap_freeaddrinfo(struct addrinfo *found);

int __wrap_getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    (void)name, (void)port, (void)hints;
    static struct sockaddr_in addresses[2];
    static struct addrinfo answers[2];
    const int count = listed;
    for (int i = 0; i < count; i++) {
        addresses[i] = (struct sockaddr_in){.sin_family = AF_INET,
                                            .sin_addr.s_addr = htonl(INADDR_LOOPBACK + (uint32_t)i)};
        answers[i] = (struct addrinfo){.ai_addr = (struct sockaddr *)&addresses[i],
                                       .ai_addrlen = sizeof addresses[i],
                                       .ai_next = i + 1 < count ? &answers[i + 1] : NULL};
    }
    *found = answers;
    return count ? 0 : EAI_NONAME;
}

void __wrap_freeaddrinfo(struct addrinfo *found)
{
    (void)found;
}

/* ---- Helpers ---- */

static int set_up(void **state)
{
    (void)state;
    a = (mock_server){.endpoint = "tcp://127.0.0.1:0", .fingerprint = "f"};
    b = (mock_server){.fingerprint = "f"};
    mock_start(&a);
    snprintf(b.endpoint, sizeof b.endpoint, "tcp://127.0.0.2%s", strrchr(a.endpoint, ':'));
    mock_start(&b);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    fovea_client_close(client);
    client = NULL;
    mock_stop(&a);
    mock_stop(&b);
    return 0;
}

static fovea_status try_open(size_t replicas, fovea_client_options options)
{
    options.endpoints = (const char *[]){a.endpoint, b.endpoint};
    options.endpoint_count = replicas;
    options.connect_timeout_ms = options.connect_timeout_ms > 0 ? options.connect_timeout_ms : PATIENCE_MS;
    return fovea_client_open(&options, &client, &err);
}

#define OPEN(replicas, ...) \
    assert_int_equal(try_open(replicas, (fovea_client_options){__VA_ARGS__}), FOVEA_OK)

static void send_script(fovea_query query, const char *script)
{
    query.files = &(fovea_file){script, strlen(script)};
    query.file_count = 1;
    assert_int_equal(fovea_client_send(client, &query, &err), FOVEA_OK);
}

#define SEND(...) send_script((fovea_query){__VA_ARGS__}, "")

/* The next reply's plain fields. It must have this status. */
static fovea_reply expect(fovea_status status)
{
    fovea_reply *reply = fovea_client_receive(client, PATIENCE_MS);
    assert_non_null(reply);
    const fovea_reply copy = *reply;
    fovea_reply_free(reply);
    if (copy.error.status != status)
        fail_msg("%s: %s", fovea_status_name(copy.error.status), copy.error.message);
    return copy;
}

static void ask(int times)
{
    while (times--) {
        SEND(0);
        expect(FOVEA_OK);
    }
}

/* Repeats `step` until the condition holds. */
#define UNTIL(condition, step)                                          \
    for (const double end = fv_now_ms() + PATIENCE_MS; !(condition);) { \
        assert_true(fv_now_ms() < end);                                 \
        step;                                                           \
    }
#define AWAIT(condition) UNTIL(condition, assert_null(fovea_client_receive(client, 2)))
#define TEST(name) static void name(void **state __attribute__((unused)))

/* ---- One server ---- */

TEST(limits_are_checked_before_sending)
{
    OPEN(1, 0);
    static const char data[1001];
    const fovea_file files[] = {{data, 1}, {data, 1}, {data, 1}, {data, sizeof data}};
    assert_int_equal(fovea_client_send(client, &(fovea_query){.files = files, .file_count = 3}, &err),
                     FOVEA_TOO_LARGE);
    assert_non_null(strstr(err.message, "max_items"));
    assert_int_equal(fovea_client_send(client, &(fovea_query){.files = files + 3, .file_count = 1}, &err),
                     FOVEA_TOO_LARGE);
    assert_non_null(strstr(err.message, "max_request_bytes"));
    assert_int_equal(
        fovea_client_send(client, &(fovea_query){.files = files, .file_count = 1, .stream = "\xff"}, &err),
        FOVEA_BAD_REQUEST);
    ask(1);
    assert_int_equal(a.embeds, 1);
}

TEST(busy_is_waited_out_and_the_deadline_runs_on)
{
    OPEN(1, 0);
    a.refusals = 3;
    SEND(.deadline_ms = PATIENCE_MS);
    const fovea_reply reply = expect(FOVEA_OK);
    assert_int_equal(reply.attempts, 4);
    assert_true(reply.elapsed_ms >= 3 * MOCK_RETRY_AFTER_MS);
    assert_true(a.deadline_ms > 0 && a.deadline_ms <= PATIENCE_MS - 3 * MOCK_RETRY_AFTER_MS);

    a.refusals = 1000;
    SEND(.deadline_ms = 50);
    assert_false(expect(FOVEA_DEADLINE).lost);
}

TEST(a_busy_server_is_not_flooded)
{
    OPEN(1, .timeout_ms = 500);
    a.refusals = 1000000;
    for (int i = 0; i < 50; i++)
        SEND(0);
    while (fovea_client_pending(client))
        fovea_reply_free(fovea_client_receive(client, -1));
    assert_in_range(a.embeds, 1, 3 * 50); /* sending them all after each pause would make 600 */
}

TEST(a_request_that_times_out_is_cancelled_and_its_late_answer_ignored)
{
    OPEN(1, .timeout_ms = 50);
    a.holding = true;
    SEND(0);
    assert_true(expect(FOVEA_DEADLINE).lost);
    AWAIT(a.cancels == 1);
    assert_null(fovea_client_receive(client, 20));
    assert_int_equal(fovea_client_pending(client), 0);
}

TEST(cancel_reaches_only_its_tag)
{
    OPEN(1, 0);
    a.holding = true;
    SEND(.tag = 1);
    SEND(.tag = 2);
    fovea_client_cancel(client, 2);
    assert_int_equal(expect(FOVEA_CANCELLED).tag, 2);
    assert_int_equal(fovea_client_pending(client), 1);
}

TEST(a_restart_is_survived_by_priority_and_newest_frame)
{
    OPEN(1, 0);
    a.holding = true;
    SEND(.tag = 1);
    AWAIT(a.embeds == 1);
    mock_stop(&a);
    assert_null(fovea_client_receive(client, 300));
    SEND(.tag = 2, .stream = "camera");
    SEND(.tag = 3, .stream = "camera");
    SEND(.tag = 4, .priority = 1);
    assert_int_equal(expect(FOVEA_CANCELLED).tag, 2);
    a.holding = false;
    mock_start(&a);
    assert_int_equal(expect(FOVEA_OK).tag, 4);
    assert_int_equal(expect(FOVEA_OK).attempts, 2);
    assert_int_equal(expect(FOVEA_OK).tag, 3);
}

TEST(a_request_that_kills_servers_gets_three)
{
    OPEN(1, 0);
    a.holding = true;
    SEND(0);
    for (int death = 1; death <= 3; death++) {
        AWAIT(a.embeds == death);
        mock_stop(&a);
        mock_start(&a);
    }
    assert_true(expect(FOVEA_INTERNAL).lost);
}

TEST(another_model_gets_no_work)
{
    OPEN(1, 0);
    mock_stop(&a);
    a.fingerprint = "another";
    mock_start(&a);
    SEND(0);
    expect(FOVEA_MISMATCH);
    assert_int_equal(a.embeds, 0);
}

#define PART(first) \
    "{\"more\":true,\"item\":0,\"first_row\":" #first ",\"shape\":[2,3],\"dtype\":\"f16\",\"frames\":[12]}|"
#define FINAL(fields, frames) "{\"items\":[{\"grid_thw\":[2,1,1]," fields "}],\"frames\":[" frames "]}"
#define VECTOR "\"shape\":[2],\"dtype\":\"f32\""

TEST(parts_come_before_the_rest)
{
    OPEN(1, 0);
    send_script((fovea_query){.parts = true},
                PART(0) PART(2)
                    FINAL("\"shape\":[5,3],\"dtype\":\"f16\",\"first_row\":4,\"timestamps\":[1,2.5]", "6"));
    for (int64_t row = 0; row <= 4; row += 2) {
        assert_int_equal(fovea_client_pending(client), 1);
        fovea_reply *reply = fovea_client_receive(client, PATIENCE_MS);
        assert_int_equal(reply->count, 1);
        assert_int_equal(reply->more, row < 4);
        assert_int_equal(reply->items->first_row, row);
        assert_int_equal(reply->items->bytes, reply->more ? 12 : 6);
        assert_true(reply->more || reply->items->timestamps[1] == 2.5);
        fovea_reply_free(reply);
    }
}

TEST(answers_that_break_the_protocol_are_errors)
{
    static const char *const scripts[] = {
        "{}",
        FINAL(VECTOR, ""),
        FINAL(VECTOR, "7"),
        FINAL(VECTOR, "8,8"),
        FINAL(VECTOR ",\"timestamps\":[1]", "8"),
        FINAL(VECTOR ",\"first_row\":1", "4"),
        FINAL("\"shape\":[2],\"dtype\":\"f64\"", "16"),
        FINAL("\"shape\":[-2,-1],\"dtype\":\"f32\"", "8"),
        FINAL("\"shape\":[1073741824,1073741824,4],\"dtype\":\"f32\"", "0"),
        "{\"shm_bytes\":64,\"items\":[{}],\"frames\":[0]}",
        PART(2) FINAL(VECTOR, "8"),
        "{\"more\":true,\"item\":7,\"frames\":[0]}",
    };
    OPEN(1, 0);
    for (size_t i = 0; i < FV_COUNT(scripts); i++) {
        send_script((fovea_query){.parts = true}, scripts[i]);
        assert_true(expect(FOVEA_INTERNAL).malformed);
    }
    ask(1);
}

/* ---- Replicas ---- */

static void open_both(fovea_client_options options)
{
    assert_int_equal(try_open(2, options), FOVEA_OK);
    UNTIL(a.embeds && b.embeds, ask(1));
    a.embeds = b.embeds = 0;
}

TEST(work_goes_where_least_waits)
{
    open_both((fovea_client_options){0});
    ask(10);
    assert_true(a.embeds == 5 && b.embeds == 5);

    b.queued_patches = 20 * MOCK_PATCHES; /* other clients' */
    ask(42);
    assert_in_range(b.embeds - 5, 2, 3);

    b.queued_patches = 0;
    ask(22);
    a.holding = true;
    a.embeds = 0;
    for (int i = 0; i < 10; i++) {
        SEND(0);
        UNTIL(fovea_client_pending(client) == (size_t)a.embeds,
              fovea_reply_free(fovea_client_receive(client, 2)));
    }
    assert_int_equal(a.embeds, 1);
}

TEST(a_stream_stays_with_its_older_frame)
{
    open_both((fovea_client_options){0});
    a.holding = b.holding = true;
    for (int i = 0; i < 6; i++)
        SEND(.stream = "camera");
    AWAIT(a.embeds + b.embeds == 6);
    assert_true(!a.embeds || !b.embeds);
}

TEST(a_draining_replica_is_left_alone)
{
    open_both((fovea_client_options){.impatient = true});
    a.draining = true;
    ask(20);
    assert_int_equal(a.embeds, 1);
    b.refusals = 1;
    SEND(0);
    assert_true(expect(FOVEA_BUSY).retry_after_ms == MOCK_RETRY_AFTER_MS);
}

TEST(even_an_impatient_client_waits_out_a_short_outage)
{
    open_both((fovea_client_options){.impatient = true, .outage_ms = 2000});
    mock_stop(&b);
    assert_null(fovea_client_receive(client, 100));
    a.holding = true;
    SEND(0);
    AWAIT(a.embeds);
    mock_stop(&a);
    mock_start(&b);
    assert_true(expect(FOVEA_OK).attempts > 1);

    mock_stop(&b);
    SEND(0);
    assert_true(expect(FOVEA_DEADLINE).lost); /* sooner than timeout_ms, for which `expect` would not wait */
}

TEST(a_frozen_replica_is_left_and_taken_up_again)
{
    open_both((fovea_client_options){.silence_ms = 200});
    a.deaf = true;
    ask(4);
    a.deaf = false;
    UNTIL(a.embeds, ask(1));
}

TEST(replicas_must_agree_unless_one_is_chosen)
{
    mock_stop(&b);
    b.fingerprint = "another";
    mock_start(&b);
    assert_int_equal(try_open(2, (fovea_client_options){0}), FOVEA_MISMATCH);
    OPEN(2, .fingerprint = "another");
    ask(4);
    assert_int_equal(a.embeds, 0);
}

TEST(a_name_brings_new_replicas_and_keeps_old_ones_through_an_outage)
{
    char name[64];
    snprintf(name, sizeof name, "fleet.test%s", strrchr(a.endpoint, ':'));
    listed = 0;
    assert_int_equal(try_open(0, (fovea_client_options){.endpoint = name, .connect_timeout_ms = 300}),
                     FOVEA_DEADLINE);
    listed = 1;
    OPEN(0, .endpoint = name, .lookup_ms = 10);
    ask(4);
    assert_int_equal(b.infos, 0);
    listed = 2;
    UNTIL(b.embeds, ask(1));

    listed = 0;
    mock_stop(&a);
    mock_stop(&b);
    SEND(0);
    assert_null(fovea_client_receive(client, 50));
    mock_start(&b);
    expect(FOVEA_OK);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(limits_are_checked_before_sending),
        CASE(busy_is_waited_out_and_the_deadline_runs_on),
        CASE(a_busy_server_is_not_flooded),
        CASE(a_request_that_times_out_is_cancelled_and_its_late_answer_ignored),
        CASE(cancel_reaches_only_its_tag),
        CASE(a_restart_is_survived_by_priority_and_newest_frame),
        CASE(a_request_that_kills_servers_gets_three),
        CASE(another_model_gets_no_work),
        CASE(parts_come_before_the_rest),
        CASE(answers_that_break_the_protocol_are_errors),
        CASE(work_goes_where_least_waits),
        CASE(a_stream_stays_with_its_older_frame),
        CASE(a_draining_replica_is_left_alone),
        CASE(even_an_impatient_client_waits_out_a_short_outage),
        CASE(a_frozen_replica_is_left_and_taken_up_again),
        CASE(replicas_must_agree_unless_one_is_chosen),
        CASE(a_name_brings_new_replicas_and_keeps_old_ones_through_an_outage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
