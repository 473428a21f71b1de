/* One line per event on standard error, from any thread. */
#ifndef FV_BASE_LOG_H
#define FV_BASE_LOG_H

#include "base/common.h"

typedef enum fv_log_level { FV_LOG_DEBUG, FV_LOG_INFO, FV_LOG_WARNING, FV_LOG_ERROR } fv_log_level;

/* The default is FV_LOG_WARNING, so that the library is quiet inside other programs. */
void fv_log_set_level(fv_log_level lowest);
/* Makes each line a JSON object with `time`, `level` and `message`. */
void fv_log_set_json(bool on);
/* Hands each line, with its newline, to `sink` instead of writing it. The sink runs on any thread. */
typedef void fv_log_sink_fn(const char *line);
void fv_log_set_sink(fv_log_sink_fn *sink);

void fv_log(fv_log_level level, const char *format, ...) FV_PRINTF(2, 3);

#endif
