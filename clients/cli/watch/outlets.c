#include "clients/cli/watch/outlets.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "clients/cli/output/json_lines.h"
#include "clients/cli/output/print.h"

enum { TIME_DIGITS = 13, FLOAT_DIGITS = 9 };

/* Null for NAN. */
static json_t *rounded(double value, double steps)
{
    return json_real(round(value * steps) / steps + 0.0);
}

/* Everything but the array's values. The caller frees it. */
static char *header_of(const fv_sighting *s)
{
    const fv_live_frame *frame = s->frame;
    json_t *header = json_pack(
        "{ss so so* sI so? si si so*}", "source", s->source, "time", rounded(frame->time, 1e3), "position",
        rounded(frame->position, 1e3), "dropped", (json_int_t)s->dropped, "change", rounded(s->change, 1e6),
        "width", frame->width, "height", frame->height, "salvaged", frame->salvaged ? json_true() : NULL);
    const bool whole = !json_object_update_new(header, fv_json_result(s->reply, s->reply->items));
    char *text = whole ? json_dumps(header, JSON_REAL_PRECISION(TIME_DIGITS)) : NULL;
    json_decref(header);
    return text;
}

/* The values are written apart from the header, because they need fewer digits than a time does. */
static char *json_line(const fv_sighting *s, const char *header)
{
    json_t *values = fv_json_values(s->reply->items);
    char *text = json_dumps(values, JSON_REAL_PRECISION(FLOAT_DIGITS)), *line;
    const bool made =
        text && asprintf(&line, "%.*s, \"embedding\": %s}\n", (int)strlen(header) - 1, header, text) > 0;
    json_decref(values);
    free(text);
    return made ? line : NULL;
}

static char *plain_line(const fv_sighting *s)
{
    char clock[16], change[16] = "    -", *line;
    const time_t second = (time_t)s->frame->time;
    strftime(clock, sizeof clock, "%T", localtime_r(&second, &(struct tm){0}));
    if (!isnan(s->change))
        snprintf(change, sizeof change, "%.3f", fabs(s->change));
    const int length = asprintf(&line, "%s.%03d  change %s  dropped %-3" PRId64 "  %s\n", clock,
                                (int)(fmod(s->frame->time, 1) * 1e3), change, s->dropped, s->source);
    return length > 0 ? line : NULL;
}

/* Returns 0 or errno. stdio is avoided, because the process could not exit while a thread that waits for a
 * reader held the stream's lock. */
static int print_whole(const char *line)
{
    for (const char *end = strchr(line, '\0'); line < end;) {
        const ssize_t written = write(STDOUT_FILENO, line, (size_t)(end - line));
        if (written >= 0)
            line += written;
        else if (errno != EAGAIN || poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, -1) < 0)
            return errno;
    }
    return 0;
}

/* Frees the line. */
static fovea_status print_line(fv_outlets *outlets, char *line, fovea_error *err)
{
    if (!line)
        return fv_fail_memory(err);
    pthread_mutex_lock(&outlets->printing);
    const int problem = print_whole(line);
    pthread_mutex_unlock(&outlets->printing);
    free(line);
    if (problem == EPIPE)
        outlets->reader_left = true;
    else if (problem)
        return fv_fail(err, FOVEA_INTERNAL, "cannot write the output: %s", strerror(problem));
    return FOVEA_OK;
}

fovea_status fv_outlets_report(fv_outlets *outlets, const fv_sighting *sighting, fovea_error *err)
{
    if (!outlets->as_json && !outlets->publisher)
        return print_line(outlets, plain_line(sighting), err);
    char *header = header_of(sighting);
    if (!header)
        return fv_fail_memory(err);
    if (outlets->publisher) {
        const fovea_array *array = sighting->reply->items;
        const fovea_payload frames[] = {{sighting->source, strlen(sighting->source)},
                                        {header, strlen(header)},
                                        {array->data, array->bytes}};
        fv_publisher_send(outlets->publisher, frames, FV_COUNT(frames));
    }
    const fovea_status status =
        outlets->as_json ? print_line(outlets, json_line(sighting, header), err) : FOVEA_OK;
    free(header);
    return status;
}
