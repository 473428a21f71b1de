/* The signals that the server obeys. SIGTERM and SIGINT ask it to stop, and SIGHUP asks it to read its
 * clients' keys again. While it has no clients to answer, a signal to stop ends the process at once. */
#ifndef FV_SERVER_SIGNALS_H
#define FV_SERVER_SIGNALS_H

#include "base/common.h"

/* SIGHUP keeps its default action unless `reloads`. SIGPIPE and SIGXFSZ are ignored, so that the call which
 * caused one fails instead. */
void fv_signals_install(bool reloads);

/* From now on, a signal is only recorded, and wakes the event loop by writing to this eventfd. Signals
 * must stop being deferred within `grace_ms` of the drain's end, which is `drain_ms` after the first signal
 * to stop, or at the second. Otherwise the event loop is taken to be stuck, and the process ends with
 * status 1. */
void fv_signals_defer(int wake_fd, double drain_ms, double grace_ms);
/* From now on, a signal to stop ends the process again. */
void fv_signals_stop_deferring(void);
/* The status with which a signal ends the process. It is 0 at first. */
void fv_signals_set_exit_status(int status);
/* Ends the process in the same way after `seconds`, if it is still running then. */
void fv_signals_exit_after(unsigned seconds);

/* How many signals to stop have been recorded. */
int fv_signals_stop_count(void);
/* Whether a SIGHUP has come since the last call. */
bool fv_signals_take_reload(void);

#endif
