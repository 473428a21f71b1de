#include "protocol/fields.h"

#include <float.h>
#include <limits.h>
#include <string.h>

#include <fovea/client.h>

#include "protocol/request.h"
#include "protocol/wire.h"

/* clang-format off */
#define MEMBER(type, name) {offsetof(type, name), sizeof(((type *)0)->name)}

/* A field with one name in the header, in the client's struct and in the engine's. */
#define REQUEST(name, kind) #name, MEMBER(fovea_query, name), MEMBER(fv_wire_request, embed.name), FV_FIELD_##kind
#define ITEM(name, kind) #name, MEMBER(fovea_query_item, name), MEMBER(fovea_item, name), FV_FIELD_##kind

#define VIDEOS (1U << FOVEA_ITEM_AUTO | 1U << FOVEA_ITEM_VIDEO)
#define PICTURES (1U << FOVEA_ITEM_AUTO | 1U << FOVEA_ITEM_IMAGE | 1U << FOVEA_ITEM_RAW)
#define LISTS (1U << FOVEA_ITEM_FRAMES)
#define RAW_PIXELS .item_types = 1U << FOVEA_ITEM_RAW | LISTS, .pixel_layout = true

const fv_field fv_request_fields[] = {
    {"model", MEMBER(fovea_query, model), MEMBER(fv_wire_request, model), FV_FIELD_TEXT,
     .feature = true},
    {REQUEST(output, CHOICE), "tokens|pooled|logits", "a row for each token, one vector, or a classifier's scores",
     .first_choice = FOVEA_OUTPUT_TOKENS},
    {REQUEST(layers, LIST), "N,N,...", "these hidden states in place of the tokens; 0 is the embeddings, and -1 the last",
     .allowed = {FV_WHOLE, INT_MIN, INT_MAX}, .longest = FOVEA_MAX_LAYERS, .columns = 1, .feature = true},
    {REQUEST(dtype, CHOICE), FV_WIRE_DTYPES, .help = "the type of the values (default f32)"},
    {REQUEST(normalize, SWITCH), .help = "scale each row to unit length"},
    {REQUEST(fit, CHOICE), "crop|stretch", "stretch keeps the whole picture, where the model would crop it",
     .feature = true},
    {REQUEST(size, SIZE), "WxH", "resize each whole picture to this, in whole patches",
     .allowed = {FV_WHOLE, 1, INT_MAX}, .feature = true},
    {REQUEST(decode, CHOICE), "exact|fast", "fast may decode a large JPEG at a half, a quarter or an eighth of its size",
     .feature = true},
    {REQUEST(salvage, SWITCH), .help = "use what decodes of a damaged picture or video", .feature = true},
    {REQUEST(min_pixels, NUMBER), "PIXELS", "enlarge smaller pictures to this area",
     .allowed = {FV_PIXELS, 1, FV_UNBOUNDED}},
    {REQUEST(max_pixels, NUMBER), "PIXELS", "shrink larger pictures to this area",
     .allowed = {FV_PIXELS, 1, FV_UNBOUNDED}},
    {REQUEST(total_pixels, NUMBER), "PIXELS", "the same for all the frames of a clip",
     .allowed = {FV_PIXELS, 1, FV_UNBOUNDED}},

    {REQUEST(priority, NUMBER), "N", "higher goes first",
     .allowed = {FV_WHOLE, INT_MIN, INT_MAX}, .steers = true},
    {REQUEST(fingerprint, TEXT), "HEX", "fail unless the vectors would carry this one",
     .steers = true},
    {"parts", MEMBER(fovea_query, parts), MEMBER(fv_wire_request, parts), FV_FIELD_SWITCH,
     .steers = true, .feature = true},
    {"shm", .parsed = MEMBER(fv_wire_request, shm), FV_FIELD_TEXT,
     .steers = true},
    {REQUEST(stream, TEXT),
     .longest = FV_WIRE_MAX_STREAM_BYTES, .steers = true, .feature = true},
    {REQUEST(deadline_ms, NUMBER), "TIME", "time allowed for each request",
     .allowed = {FV_MILLISECONDS, 0, FV_UNBOUNDED}, .zero_is_value = true, .steers = true},
    {0},
};

/* `type` comes first and `count` before `timestamps`, because the later fields' rules depend on them. The limits on
 * rates and times are wide enough for any clock, and narrow enough that sums and quotients stay finite. Which
 * formats, matrices and ranges exist is the engine's to say, so that a wrong one fails only its own item. */
const fv_field fv_item_fields[] = {
    {ITEM(type, CHOICE), FV_WIRE_ITEM_TYPES,
     "what the files are; auto goes by content, video also plays GIF and WebP, frames makes one clip of them all, "
     "and text takes each as UTF-8",
     .required = true},

    {ITEM(fps, NUMBER), "R", "frames to take from each second of a video; the rate of a list of frames (default 2)",
     .allowed = {FV_RATE, 1e-6, 1e6}, .item_types = VIDEOS | LISTS},
    {ITEM(num_frames, NUMBER), "N", "take this many from a video instead",
     .allowed = {FV_WHOLE, 1, INT_MAX}, .item_types = VIDEOS},
    {ITEM(start, NUMBER), "S", "take frames from this second on",
     .allowed = {FV_SECONDS, 0, FV_UNBOUNDED}, .item_types = VIDEOS},
    {ITEM(end, NUMBER), "S", "take frames before this second",
     .allowed = {FV_SECONDS, 0, FV_UNBOUNDED, .above_low = true}, .item_types = VIDEOS},

    {"count", MEMBER(fovea_query_item, count), MEMBER(fovea_item, payload_count), FV_FIELD_NUMBER,
     .allowed = {FV_WHOLE, 1, FV_WIRE_MAX_PAYLOADS}, .item_types = LISTS, .required = true},
    {ITEM(timestamps, TIMES), "S,S,...", "the time of each frame in a list",
     .allowed = {FV_SECONDS, 0, 1e16}, .item_types = LISTS},

    /* Whether a crop lies within its picture is the engine's to say. */
    {ITEM(crops, LIST), "X,Y,W,H", "embed this part of each picture, along a further axis; repeat it for several",
     .allowed = {FV_WHOLE, INT_MIN, INT_MAX}, .longest = FOVEA_MAX_CROPS, .columns = 4, .item_types = PICTURES, .feature = true},

    {ITEM(format, TEXT), "rgb|bgr|rgba|bgra|gray|nv12|nv21|i420|yuyv|uyvy", "the files hold raw pixels",
     RAW_PIXELS, .required = true},
    {ITEM(width, NUMBER), .allowed = {FV_WHOLE, 1, INT_MAX}, RAW_PIXELS, .required = true},
    {ITEM(height, NUMBER), .allowed = {FV_WHOLE, 1, INT_MAX}, RAW_PIXELS, .required = true},
    {ITEM(stride, NUMBER), "SIZE", "of a raw frame's rows, if they are padded",
     .allowed = {FV_BYTES, 1, INT_MAX}, RAW_PIXELS},
    {ITEM(matrix, TEXT), "bt601|bt709|bt2020", "of raw YUV (default bt601)", RAW_PIXELS},
    {ITEM(range, TEXT), "limited|full", "of raw YUV (default limited)", RAW_PIXELS},
    {0},
};
/* clang-format on */

const fv_field *fv_field_find(const fv_field *table, const char *name)
{
    for (const fv_field *field = table; field->name; field++) {
        if (!strcmp(field->name, name))
            return field;
    }
    return NULL;
}

bool fv_field_is_sent(const fv_field *field, const void *query)
{
    if (!field->sent.size)
        return false;
    const void *at = fv_member_at(field->sent, query);
    switch (field->kind) {
    case FV_FIELD_SWITCH: return *(const bool *)at;
    case FV_FIELD_NUMBER: return fv_field_load(field, field->sent, query) != 0;
    case FV_FIELD_SIZE: return ((const int *)at)[0] || ((const int *)at)[1];
    case FV_FIELD_LIST: return fv_list_load(field->sent, query).count;
    case FV_FIELD_TIMES: return *(const double *const *)at;
    default: return *(const char *const *)at;
    }
}

double fv_field_load(const fv_field *field, fv_member member, const void *base)
{
    const void *at = fv_member_at(member, base);
    if (!fv_is_whole(field->allowed.quantity))
        return *(const double *)at;
    return member.size == sizeof(int32_t) ? *(const int32_t *)at : (double)*(const int64_t *)at;
}

void fv_field_store(const fv_field *field, fv_member member, void *base, double value)
{
    void *at = fv_member_at(member, base);
    if (!fv_is_whole(field->allowed.quantity))
        *(double *)at = value == 0 && field->zero_is_value ? DBL_MIN : value;
    else if (member.size == sizeof(int32_t))
        *(int32_t *)at = (int32_t)value;
    else
        *(int64_t *)at = (int64_t)value;
}

fv_integer_list fv_list_load(fv_member member, const void *base)
{
    fv_integer_list list;
    memcpy(&list, fv_member_at(member, base), sizeof list);
    return list;
}

void fv_list_store(fv_member member, void *base, fv_integer_list list)
{
    memcpy(fv_member_at(member, base), &list, sizeof list);
}
