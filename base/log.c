#include "base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "base/error.h"

static void print(const char *line)
{
    fputs(line, stderr);
}

static fv_log_sink_fn *_Atomic current_sink = print;
static _Atomic fv_log_level threshold = FV_LOG_WARNING;
static atomic_bool as_json;

void fv_log_set_level(fv_log_level lowest)
{
    threshold = lowest;
}

void fv_log_set_json(bool on)
{
    as_json = on;
}

void fv_log_set_sink(fv_log_sink_fn *sink)
{
    current_sink = sink;
}

/* Sanitized text has no control characters, which leaves two for JSON to escape. */
static const char *escape(const char *text, char *escaped)
{
    char *at = escaped;
    for (; *text; *at++ = *text++) {
        if (*text == '"' || *text == '\\')
            *at++ = '\\';
    }
    *at = '\0';
    return escaped;
}

void fv_log(fv_log_level level, const char *format, ...)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level < threshold)
        return;

    char text[1024], escaped[2 * sizeof text], line[sizeof escaped + 128];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fv_sanitize_text(text);

    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    snprintf(line, sizeof line,
             as_json ? "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"message\":\"%s\"}\n" : "%s.%03ldZ %s %s\n",
             stamp, now.tv_nsec / 1000000, names[level], as_json ? escape(text, escaped) : text);
    current_sink(line);
}
