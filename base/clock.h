#ifndef FV_BASE_CLOCK_H
#define FV_BASE_CLOCK_H

#include <time.h>

/* Milliseconds on CLOCK_MONOTONIC. */
static inline double fv_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* A time of fv_now_ms, as pthread_cond_clockwait takes it. */
static inline struct timespec fv_timespec(double ms)
{
    const long long ns = (long long)(ms * 1e6);
    const struct timespec time = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    return time;
}

#endif
