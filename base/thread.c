#include "base/thread.h"

#include <errno.h>
#include <signal.h>

fovea_status fv_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
                             fovea_error *err)
{
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    const int failure = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (failure) {
        errno = failure;
        return fv_fail(err, FOVEA_INTERNAL, "cannot start the thread %s: %m", name);
    }
    pthread_setname_np(*thread, name);
    return FOVEA_OK;
}
