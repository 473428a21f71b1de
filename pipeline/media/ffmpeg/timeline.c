#include "pipeline/media/ffmpeg/timeline.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_REORDERING = 16 }; /* frames that are decoded before a frame but shown after it */

/* The ffmpeg program assumes both. */
static const double DEFAULT_FPS = 25, LONGEST_PAUSE = 10;

/* ---- Order ---- */

static void rank_by_type(fv_timeline *t)
{
    for (int i = t->count - 1, next_anchor = t->count; i >= 0; i--) {
        fv_showing *s = &t->showings[i];
        s->rank = s->bidirectional ? i : next_anchor - 0.5;
        next_anchor = s->bidirectional ? next_anchor : i;
    }
}

static bool is_pause(const fv_timeline *t, double seconds)
{
    return t->jumps && fabs(seconds) > LONGEST_PAUSE + (t->fps > 0 ? 1 / t->fps : 0);
}

/* Order counts start again at some keyframes, and clocks where recordings were joined. That shows as a rank
 * which no reordering could explain. */
static bool starts_sequence(const fv_timeline *t, int i, bool by_time)
{
    const fv_showing *s = &t->showings[i];
    int later = 0;
    for (int j = i - 1; j >= FV_MAX(i - 2 * MAX_REORDERING, 0) && t->showings[j].sequence == s[-1].sequence;
         j--) {
        if (t->showings[j].rank == s->rank)
            return true;
        later += t->showings[j].rank > s->rank;
    }
    return later > (s->key ? 0 : MAX_REORDERING) || (by_time && is_pause(t, s->rank - s[-1].rank));
}

static void find_sequences(fv_timeline *t, bool by_time)
{
    const fv_showing *first = t->showings;
    for (int i = 1; i < t->count; i++) {
        fv_showing *s = &t->showings[i];
        if ((t->streamed || !by_time) && starts_sequence(t, i, by_time))
            first = s;
        s->sequence = (int)(first - t->showings);
        s->orphan = s->rank < first->rank && first->key && !first->closed;
        s->hidden |= s->orphan;
    }
}

static int by_showing(const void *left, const void *right)
{
    const fv_showing *a = left, *b = right;
    if (a->hidden != b->hidden)
        return a->hidden - b->hidden;
    if (a->sequence != b->sequence)
        return a->sequence - b->sequence;
    return a->rank < b->rank ? -1 : a->rank > b->rank ? 1 : a->packet - b->packet;
}

/* ---- Times ---- */

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The next frame after `from` that has a time, or t->shown. */
static int next_timed(const fv_timeline *t, int from)
{
    while (++from < t->shown && isnan(t->showings[from].time))
        continue;
    return from;
}

/* The time that each frame takes between two that have times, or 0 if the clock changed there. */
static double step_between(const fv_timeline *t, int a, int b)
{
    const double step = b < t->shown ? (t->showings[b].time - t->showings[a].time) / (b - a) : 0;
    return step > 0 && !is_pause(t, step) ? step : 0;
}

/* Where a frame is lost, the headers can put its neighbours in the wrong order. That is no change of clock.
 */
static void sort_near_times(fv_timeline *t)
{
    for (int i = 1; i < t->shown; i++)
        for (int b = i, a = i - 1; a >= FV_MAX(i - MAX_REORDERING, 0); a--) {
            const double lead = t->showings[a].time - t->showings[b].time;
            if (lead > 0 && lead * t->fps < MAX_REORDERING) {
                FFSWAP(double, t->showings[a].time, t->showings[b].time);
                b = a;
            } else if (!isnan(t->showings[a].time)) {
                break;
            }
        }
}

/* Times are rounded to the clock's ticks, and FLV rounds its declared rate too, so an exact rate nearby is
 * more likely than either. */
static double exact_rate(double measured, double declared)
{
    const double rate = fabs(declared / measured - 1) < 0.005 ? declared : measured;
    const double whole = rint(rate), ntsc = rint(rate * 1.001) * 1000 / 1001;
    const double common = fabs(whole - rate) < fabs(ntsc - rate) ? whole : ntsc;
    return fabs(common / rate - 1) < (rate == declared ? 0.0001 : 0.002) ? common
                                                                         : av_q2d(av_d2q(rate, 1001));
}

/* Averages the steps near the median, so that neither lost frames nor rounding count. */
static void measure_rate(fv_timeline *t, double *steps)
{
    int count = 0, usual = 0;
    for (int a = next_timed(t, -1); a < t->shown; a = next_timed(t, a))
        if ((steps[count] = step_between(t, a, next_timed(t, a))) > 0)
            count++;
    qsort(steps, (size_t)count, sizeof *steps, ascending);
    double sum = 0;
    for (int i = 0; i < count; i++)
        if (fabs(steps[i] / steps[count / 2] - 1) < 0.25) {
            sum += steps[i];
            usual++;
        }
    t->fps = usual ? exact_rate(usual / sum, t->fps) : t->fps;
    t->fps = t->fps > 0 ? t->fps : DEFAULT_FPS;
}

/* Makes one clock of them all, and spaces the frames that have no time evenly. */
static void join_clocks(fv_timeline *t)
{
    double now = 0;
    for (int a = 0, b; a < t->shown; a = b) {
        b = next_timed(t, a);
        const double measured = step_between(t, a, b), step = measured > 0 ? measured : 1 / t->fps;
        for (int i = a; i < b; i++) {
            t->showings[i].time = now + (i - a) * step;
            t->showings[i].duration = step;
        }
        now += (b - a) * step;
    }
}

/* A frame that the file lacks would be decoded after all the others, and so be shown among the last few. */
static int count_whole(const fv_timeline *t, bool own_times)
{
    int delay = t->unordered;
    for (int i = 0; i < t->shown; i++)
        delay = FV_MAX(delay, t->showings[i].position - i);
    int whole = FV_MAX(t->shown - delay, 1);
    while (own_times && whole < t->shown && t->fps > 0 &&
           (t->showings[whole].time - t->showings[whole - 1].time) * t->fps < 1.5)
        whole++;
    return whole;
}

fovea_status fv_lay_out(fv_timeline *t, fovea_error *err)
{
    bool timed = true, reordered = false, has_b_frames = t->may_reorder;
    for (const fv_showing *s = t->showings; s < t->showings + t->count; s++) {
        timed &= !isnan(s->time);
        reordered |= s > t->showings && isfinite(s->time) && s->time < s[-1].time;
        has_b_frames |= s->bidirectional;
    }
    /* B-frames among times that never go back mean that those are the times of decoding. */
    const bool by_time = timed && (reordered || !has_b_frames);
    t->unordered = !by_time && has_b_frames && t->ordering == FV_ORDER_BY_DECODING;
    if (!by_time && t->ordering == FV_ORDER_BY_TYPE)
        rank_by_type(t);
    else if (by_time || t->ordering != FV_ORDER_BY_COUNT)
        for (int i = 0; i < t->count; i++)
            t->showings[i].rank = by_time ? t->showings[i].time : i;
    find_sequences(t, by_time);

    double *scratch = calloc((size_t)t->count + 1, sizeof *scratch);
    if (!scratch)
        return fv_fail_memory(err);
    for (fv_showing *s = t->showings; s < t->showings + t->count; s++) {
        s->position = t->shown;
        scratch[t->shown] = s->time;
        t->shown += !s->hidden;
    }
    qsort(t->showings, (size_t)t->count, sizeof *t->showings, by_showing);
    const bool own_times = by_time || !timed;
    for (int i = 0; i < t->shown && !own_times; i++)
        t->showings[i].time = scratch[i];
    if (t->streamed) {
        measure_rate(t, scratch);
        if (!timed)
            sort_near_times(t);
        join_clocks(t);
    }
    free(scratch);
    t->whole = count_whole(t, by_time);
    return FOVEA_OK;
}
