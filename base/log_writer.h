/* A thread that writes the log's lines to standard error, so that a reader which stalls holds up nobody
 * else. */
#ifndef FV_BASE_LOG_WRITER_H
#define FV_BASE_LOG_WRITER_H

#include "base/error.h"

/* From now on, lines wait in a buffer. Those that find it full are dropped, and a later line tells how many.
 * The thread lasts as long as the process. None is started for a regular file, which has no reader to wait
 * for. */
fovea_status fv_log_writer_start(fovea_error *err);
/* Waits for the buffer to be written, but for no longer than `ms`. */
void fv_log_writer_flush(double ms);

#endif
