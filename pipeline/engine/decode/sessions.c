#include "pipeline/engine/decode/sessions.h"

#include <stdlib.h>

#include "pipeline/media/video.h"

struct fv_sessions {
    const fv_device_settings *settings;
    fv_backend *backend;

    uint8_t *pool;                     /* on the device */
    LIST_HEAD(, fv_pool_block) blocks; /* in the order of their addresses */
    bool has_room;                     /* for the largest block, so that small ones cannot starve it */

    int64_t credit; /* pixels of submitted video that have not yet paid for a decoder */
    int idle_count;
    fv_session *idle[];
};

fovea_status fv_sessions_create(const fv_device_settings *settings, fv_backend *backend,
                                fv_sessions **created, fovea_error *err)
{
    fv_sessions *s = *created = calloc(1, sizeof *s + (size_t)settings->sessions * sizeof(fv_session *));
    if (!s)
        return fv_fail_memory(err);
    s->settings = settings;
    s->backend = backend;
    s->has_room = true;
    while (s->idle_count < settings->sessions)
        FV_TRY(fv_session_create(settings, backend, &s->idle[s->idle_count++], err));
    if (settings->sessions &&
        !(s->pool = backend->ops->alloc(backend, FV_MEMORY_DEVICE, settings->frame_pool_bytes, err)))
        return err->status;
    return FOVEA_OK;
}

void fv_sessions_destroy(fv_sessions *s)
{
    if (!s)
        return;
    while (s->idle_count)
        fv_session_destroy(s->idle[--s->idle_count]);
    s->backend->ops->free(s->backend, FV_MEMORY_DEVICE, s->pool);
    free(s);
}

/* ---- The frame pool ---- */

/* The first gap that holds `bytes`, or null. *after is the block before it, if any. */
static uint8_t *find_gap(const fv_sessions *s, size_t bytes, fv_pool_block **after)
{
    uint8_t *start = s->pool;
    *after = NULL;
    fv_pool_block *block;
    LIST_FOREACH (block, &s->blocks, link) {
        if ((size_t)(block->data - start) >= bytes)
            return start;
        start = block->data + block->bytes;
        *after = block;
    }
    return (size_t)(s->pool + s->settings->frame_pool_bytes - start) >= bytes ? start : NULL;
}

static void look_for_room(fv_sessions *s)
{
    fv_pool_block *after;
    s->has_room = find_gap(s, s->settings->largest_block, &after);
}

static void take_block(fv_sessions *s, fv_pool_block *block, size_t bytes)
{
    fv_pool_block *after;
    *block = (fv_pool_block){.data = find_gap(s, bytes, &after), .bytes = bytes};
    assert(block->data);
    if (after)
        LIST_INSERT_AFTER(after, block, link);
    else
        LIST_INSERT_HEAD(&s->blocks, block, link);
    look_for_room(s);
}

bool fv_sessions_free_block(fv_sessions *s, fv_job_segment *segment)
{
    if (!segment->block.bytes)
        return false;
    LIST_REMOVE(&segment->block, link);
    segment->block.bytes = 0; /* a stranded worker may yet read `data` */
    look_for_room(s);
    return true;
}

/* ---- Sessions ---- */

/* The driver makes one decoder at a time, in about 0.1 s, and takes twice that to destroy one. So videos must
 * pay for a decoder with more pixels than the host's threads would decode meanwhile. Otherwise a single short
 * clip, or a folder of clips of many sizes, would be slower than on the host alone. */
static int64_t price(const fv_sessions *s, fv_session_fit fit)
{
    static const int64_t per_thread[] = {
        [FV_SESSION_UNUSED] = 100000000, [FV_SESSION_MISMATCHED] = 400000000};
    const fv_device_settings *settings = s->settings;
    return settings->video_place == FV_VIDEO_ON_DEVICE ? 0
                                                       : per_thread[fit] * settings->options.decode_threads;
}

/* Each chosen frame needs those back to its keyframe, or to the one chosen before it. */
static int64_t pixels_to_decode(const fv_job_item *item)
{
    const fv_video_info *video = fv_video_describe(item->video);
    const int *indexes = item->choice.indexes;
    int64_t frames = 0;
    for (int i = 0; i < item->choice.count; i++)
        frames += indexes[i] + 1 - FV_MAX(video->keyframes[indexes[i]], i ? indexes[i - 1] + 1 : 0);
    return frames * video->width * video->height;
}

void fv_sessions_expect(fv_sessions *s, const fv_job_item *item)
{
    const int64_t most = s->settings->sessions * price(s, FV_SESSION_MISMATCHED);
    s->credit = FV_MIN(s->credit + pixels_to_decode(item), most);
}

/* The idle session that fits the item best, or -1 if it can afford none. */
static int choose(const fv_sessions *s, const fv_job_item *item, fv_session_fit *fit)
{
    fv_coded_video video;
    if (!item->for_device || !fv_video_describe_coding(item->video, &video))
        return -1;
    int best = -1;
    for (int i = 0; i < s->idle_count; i++) {
        const fv_session_fit found = fv_session_fit_for(s->idle[i], &video);
        if (price(s, found) <= s->credit && (best < 0 || found < *fit)) {
            best = i;
            *fit = found;
        }
    }
    return best;
}

bool fv_sessions_can_take(const fv_sessions *s, const fv_job_segment *segment)
{
    fv_session_fit fit = FV_SESSION_READY;
    return s->has_room && (segment->range->session || choose(s, segment->item, &fit) >= 0);
}

void fv_sessions_take(fv_sessions *s, fv_job_segment *segment)
{
    fv_decode_range *range = segment->range;
    if (!range->session) {
        fv_session_fit fit = FV_SESSION_READY;
        const int chosen = choose(s, segment->item, &fit);
        assert(chosen >= 0);
        s->credit -= price(s, fit);
        range->session = s->idle[chosen];
        s->idle[chosen] = s->idle[--s->idle_count];
    }
    range->busy = true;
    take_block(s, &segment->block, fv_block_bytes(segment));
}

void fv_sessions_park(fv_sessions *s, fv_decode_range *range)
{
    range->busy = false;
    if (!fv_session_has_range(range->session))
        fv_sessions_evict(s, range);
}

void fv_sessions_evict(fv_sessions *s, fv_decode_range *range)
{
    if (!range->session || range->busy)
        return;
    fv_session_leave_range(range->session);
    s->idle[s->idle_count++] = range->session;
    range->session = NULL;
}
