#include "server/signals.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

static atomic_int stop_count;
static atomic_bool reload_wanted;
static atomic_int event_loop_fd = -1; /* -1 unless signals are deferred */
static atomic_int exit_status;
static atomic_uint drain_seconds, cut_short_seconds;

static void shorten_alarm(unsigned seconds)
{
    const unsigned left = alarm(seconds);
    if (left && left < seconds)
        alarm(left);
}

static void on_signal(int number)
{
    const int saved = errno, fd = event_loop_fd;
    if (number == SIGHUP)
        reload_wanted = true;
    else if (fd < 0)
        _exit(exit_status);
    else if (number == SIGALRM)
        _exit(1); /* the event loop is stuck */
    else if (++stop_count <= 2)
        shorten_alarm(stop_count == 1 ? drain_seconds : cut_short_seconds);
    eventfd_write(fd, 1);
    errno = saved;
}

void fv_signals_install(bool reloads)
{
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    if (reloads)
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

void fv_signals_defer(int wake_fd, double drain_ms, double grace_ms)
{
    drain_seconds = (unsigned)ceil((drain_ms + grace_ms) / 1000);
    cut_short_seconds = (unsigned)ceil(grace_ms / 1000);
    event_loop_fd = wake_fd;
}

void fv_signals_stop_deferring(void)
{
    event_loop_fd = -1;
}

void fv_signals_set_exit_status(int status)
{
    exit_status = status;
}

void fv_signals_exit_after(unsigned seconds)
{
    alarm(seconds);
}

int fv_signals_stop_count(void)
{
    return stop_count;
}

bool fv_signals_take_reload(void)
{
    return atomic_exchange(&reload_wanted, false);
}
