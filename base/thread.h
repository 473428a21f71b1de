#ifndef FV_BASE_THREAD_H
#define FV_BASE_THREAD_H

#include <pthread.h>

#include "base/error.h"

/* Starts a thread with every signal blocked, so that signals reach only the program's own threads.
 * `name`, of at most 15 bytes, is what profilers and debuggers show. */
fovea_status fv_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
                             fovea_error *err);

#endif
