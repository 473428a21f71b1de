#include "tests/support/mock_stream.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct command {
    struct command *next;
    mock_command_fn *run;
    bool orders; /* it records or follows an event, which still happens after the device has failed */
    size_t bytes;
    _Alignas(max_align_t) char arguments[];
} command;

struct fv_graph {
    command *first, **end;
};

struct fv_stream {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    fv_graph pending, *recording;
    bool closing;
    unsigned seed;
    atomic_int *commands_left;
    fv_stream *host_stream;
};

struct fv_event {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t queued, happened;
    double time_ms;
};

typedef struct occurrence {
    fv_event *event;
    uint64_t number;
} occurrence;

static atomic_bool failed;
static double (*_Atomic clock_ms)(void);

void mock_reset(double (*now_ms)(void))
{
    failed = false;
    clock_ms = now_ms;
}

static fovea_status outcome(fovea_error *err)
{
    return failed ? fv_fail(err, FOVEA_INTERNAL, "an illegal address (injected)") : FOVEA_OK;
}

static void append(fv_graph *list, command *c)
{
    c->next = NULL;
    *list->end = c;
    list->end = &c->next;
}

static command *new_command(mock_command_fn *run, const void *arguments, size_t bytes, size_t room)
{
    command *c = malloc(sizeof *c + room);
    assert(c);
    *c = (command){.run = run, .bytes = room};
    memcpy(c->arguments, arguments, bytes);
    return c;
}

static void submit(fv_stream *s, command *c)
{
    pthread_mutex_lock(&s->lock);
    append(s->recording ? s->recording : &s->pending, c);
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

void mock_queue(fv_stream *s, mock_command_fn *run, const void *arguments, size_t bytes, const void *array,
                size_t array_bytes)
{
    command *c = new_command(run, arguments, bytes, bytes + array_bytes);
    if (array_bytes)
        memcpy(c->arguments + bytes, array, array_bytes);
    submit(s, c);
}

static void execute(fv_stream *s, const command *c)
{
    const int chance = rand_r(&s->seed);
    if (chance % 16 == 0)
        usleep((useconds_t)(chance / 16 % 400));
    if (!c->orders && atomic_fetch_sub_explicit(s->commands_left, 1, memory_order_relaxed) == 1)
        failed = true;
    if (c->orders || !failed)
        c->run(s->host_stream, c->arguments);
}

static void *stream_main(void *context)
{
    fv_stream *s = context;
    pthread_mutex_lock(&s->lock);
    while (s->pending.first || !s->closing) {
        command *c = s->pending.first;
        if (!c) {
            pthread_cond_wait(&s->changed, &s->lock);
            continue;
        }
        pthread_mutex_unlock(&s->lock);
        execute(s, c);
        pthread_mutex_lock(&s->lock);
        if (!(s->pending.first = c->next)) {
            s->pending.end = &s->pending.first;
            pthread_cond_broadcast(&s->changed);
        }
        free(c);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

fv_stream *mock_stream_create(fv_backend *cpu, unsigned seed, atomic_int *commands_left)
{
    fv_stream *s = malloc(sizeof *s);
    assert(s);
    *s = (fv_stream){.lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER,
                     .pending.end = &s->pending.first,
                     .seed = seed,
                     .commands_left = commands_left,
                     .host_stream = fv_cpu_backend.stream_create(cpu, NULL)};
    if (pthread_create(&s->thread, NULL, stream_main, s) != 0)
        abort();
    return s;
}

void mock_stream_destroy(fv_stream *s)
{
    if (!s)
        return;
    pthread_mutex_lock(&s->lock);
    s->closing = true;
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
    pthread_join(s->thread, NULL);
    fv_cpu_backend.stream_destroy(s->host_stream);
    free(s);
}

fovea_status mock_stream_wait(fv_stream *s, fovea_error *err)
{
    pthread_mutex_lock(&s->lock);
    while (s->pending.first)
        pthread_cond_wait(&s->changed, &s->lock);
    pthread_mutex_unlock(&s->lock);
    return outcome(err);
}

fv_event *mock_event_create(void)
{
    fv_event *e = malloc(sizeof *e);
    assert(e);
    *e = (fv_event){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return e;
}

void mock_event_destroy(fv_event *e)
{
    free(e);
}

static occurrence latest(fv_event *e, bool another)
{
    pthread_mutex_lock(&e->lock);
    const occurrence o = {e, e->queued += another};
    pthread_mutex_unlock(&e->lock);
    return o;
}

static void happen(fv_stream *host_stream, const void *arguments)
{
    (void)host_stream;
    const occurrence *o = arguments;
    pthread_mutex_lock(&o->event->lock);
    o->event->happened = o->number;
    o->event->time_ms = clock_ms();
    pthread_cond_broadcast(&o->event->changed);
    pthread_mutex_unlock(&o->event->lock);
}

static void await(fv_stream *host_stream, const void *arguments)
{
    (void)host_stream;
    const occurrence *o = arguments;
    pthread_mutex_lock(&o->event->lock);
    while (o->event->happened < o->number)
        pthread_cond_wait(&o->event->changed, &o->event->lock);
    pthread_mutex_unlock(&o->event->lock);
}

static void queue_order(fv_stream *s, mock_command_fn *run, occurrence o)
{
    assert(!s->recording);
    command *c = new_command(run, &o, sizeof o, sizeof o);
    c->orders = true;
    submit(s, c);
}

void mock_event_record(fv_stream *s, fv_event *e)
{
    queue_order(s, happen, latest(e, true));
}

void mock_stream_follow(fv_stream *s, fv_event *e)
{
    queue_order(s, await, latest(e, false));
}

fovea_status mock_event_wait(fv_event *e, fovea_error *err)
{
    const occurrence o = latest(e, false);
    await(NULL, &o);
    return outcome(err);
}

bool mock_event_is_pending(fv_event *e)
{
    pthread_mutex_lock(&e->lock);
    const bool pending = e->happened < e->queued;
    pthread_mutex_unlock(&e->lock);
    return pending;
}

static double time_of(fv_event *e)
{
    pthread_mutex_lock(&e->lock);
    assert(e->queued && e->happened == e->queued);
    const double ms = e->time_ms;
    pthread_mutex_unlock(&e->lock);
    return ms;
}

double mock_event_elapsed_ms(fv_event *from, fv_event *to)
{
    return time_of(to) - time_of(from);
}

void mock_graph_begin(fv_stream *s)
{
    fv_graph *g = malloc(sizeof *g);
    assert(g);
    *g = (fv_graph){.end = &g->first};
    s->recording = g;
}

fv_graph *mock_graph_end(fv_stream *s)
{
    fv_graph *g = s->recording;
    s->recording = NULL;
    return g;
}

void mock_graph_replay(fv_stream *s, fv_graph *g)
{
    for (const command *c = g->first; c; c = c->next)
        mock_queue(s, c->run, c->arguments, c->bytes, NULL, 0);
}

void mock_graph_destroy(fv_graph *g)
{
    if (!g)
        return;
    for (command *c; (c = g->first); free(c))
        g->first = c->next;
    free(g);
}
