/* A progress bar on standard error. In a pipe or a log it is a plain line every few seconds instead. */
#ifndef FV_CLI_PROGRESS_H
#define FV_CLI_PROGRESS_H

#include "base/common.h"

/* Start from zero. One thread at a time. */
typedef struct fv_progress {
    double shown_ms;
    bool on_screen;
} fv_progress;

/* Cheap to call often. `fraction` is negative while unknown. */
void fv_progress_show(fv_progress *progress, double fraction, const char *format, ...) FV_PRINTF(3, 4);
/* Erases the bar, so that other output starts on a clean line. */
void fv_progress_clear(fv_progress *progress);

/* A fovea_progress_fn whose `user` is an fv_progress. */
void fv_progress_download(void *user, const char *file, uint64_t done, uint64_t total);

#endif
