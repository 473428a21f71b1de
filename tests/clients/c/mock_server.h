/* A server on a thread, which says what each request tells it to.
 *
 * A payload is a script: messages between '|', each a JSON object that gains the request's id. Its "frames"
 * is the size of each frame to follow. An empty script stands for one good vector. */
#ifndef FV_TESTS_CLIENTS_C_MOCK_SERVER_H
#define FV_TESTS_CLIENTS_C_MOCK_SERVER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct mock_server {
    /* Set these before starting. */
    char endpoint[64]; /* with port 0, the one that it got is filled in */
    const char *fingerprint;

    /* And these at any time. */
    atomic_bool deaf;    /* it answers nothing at all */
    atomic_bool holding; /* it answers no `embed`, unless that is cancelled */
    atomic_bool draining;
    atomic_int refusals; /* it answers this many with `busy` */
    atomic_int queued_patches;

    atomic_int infos, embeds, cancels;
    _Atomic double deadline_ms; /* of the last `embed` */

    atomic_bool running;
    void *context, *socket;
    pthread_t thread;
} mock_server;

enum { MOCK_RETRY_AFTER_MS = 30, MOCK_PATCHES = 4 };

void mock_start(mock_server *mock);
/* Harmless if it is not running. */
void mock_stop(mock_server *mock);

#endif
