#include "clients/cli/request/request_flags.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_PIXELS (INT64_C(1) << 40)
enum { MOST_SECONDS = 1000000000, MOST_FRAMES = 1 << 16, MOST_SIDE = 1 << 20 };

static struct {
    fovea_query query;
    fovea_query_item item;
    int64_t priority, split;
    const char *size, *timestamps;
} given = {.query.dtype = "f32"};

const fv_flag fv_request_flags[] = {
    {"output", "tokens|pooled", "a row for each token, or one vector", .text = &given.query.output},
    {"dtype", FV_DTYPES, "the type of the values (default f32)", .text = &given.query.dtype},
    {"normalize", NULL, "scale each row to unit length", .on = &given.query.normalize},
    {"fit", "crop|stretch", "stretch keeps the whole picture, where the model would crop it",
     .text = &given.query.fit},
    {"min-pixels", "N", "enlarge smaller pictures to this area", .integer = &given.query.min_pixels,
     .least = 1, .most = MOST_PIXELS},
    {"max-pixels", "N", "shrink larger pictures to this area", .integer = &given.query.max_pixels, .least = 1,
     .most = MOST_PIXELS},
    {"total-pixels", "N", "the same for all the frames of a clip", .integer = &given.query.total_pixels,
     .least = 1, .most = MOST_PIXELS},
    {"fingerprint", "HEX", "fail unless the vectors would carry this one", .text = &given.query.fingerprint},
    {"priority", "N", "higher goes first", .integer = &given.priority, .least = INT32_MIN, .most = INT32_MAX},
    {"deadline-ms", "MS", "time allowed for each request", .real = &given.query.deadline_ms,
     .most = INT32_MAX},
    {0},
};

const fv_flag fv_media_flags[] = {
    {"type", FV_ITEM_TYPES,
     "what the files are; auto goes by content, video also plays GIF and WebP, and frames makes one clip of "
     "them all",
     .text = &given.item.type},
    {"fps", "R", "frames to take from each second of a video; the rate of a list of frames (default 2)",
     .real = &given.item.fps, .most = 100000},
    {"num-frames", "N", "take this many from a video instead", .integer = &given.item.num_frames, .least = 1,
     .most = MOST_FRAMES},
    {"start", "S", "take frames from this second on", .real = &given.item.start, .most = MOST_SECONDS,
     .or_zero = true},
    {"end", "S", "take frames before this second", .real = &given.item.end, .most = MOST_SECONDS},
    {"timestamps", "S,S,...", "the time of each frame in a list", .text = &given.timestamps},
    {"format", "rgb|bgr|rgba|bgra|gray|nv12|i420|yuyv", "the files hold raw pixels",
     .text = &given.item.format},
    {"size", "WxH", "of a raw frame", .text = &given.size},
    {"stride", "BYTES", "of a raw frame's rows, if they are padded", .integer = &given.item.stride,
     .least = 1, .most = INT32_MAX},
    {"matrix", "bt601|bt709|bt2020", "of raw YUV (default bt601)", .text = &given.item.matrix},
    {"range", "limited|full", "of raw YUV (default limited)", .text = &given.item.range},
    {"split", "N", "each file holds N raw frames of the list, end to end", .integer = &given.split,
     .least = 1, .most = MOST_FRAMES},
    {0},
};

static fovea_status read_timestamps(fv_recipe *recipe, const char *text, fovea_error *err)
{
    double *times = calloc(strlen(text), sizeof *times);
    if (!times)
        return fv_fail_memory(err);
    recipe->item.timestamps = times;
    for (char *end;; text = end + 1) {
        const double time = times[recipe->timestamp_count++] = strtod(text, &end);
        if (end == text || (*end && (*end != ',' || !end[1])) || !isfinite(time) || time < 0)
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "--timestamps has \"%.20s\": expected seconds between commas", text);
        if (!*end)
            return FOVEA_OK;
    }
}

/* Flags that would be ignored are mistakes. */
static fovea_status check_combination(const fovea_query_item *item, fovea_error *err)
{
    const bool frames = fv_choice_index("frames", item->type) >= 0,
               raw = fv_choice_index("raw", item->type) >= 0;
    const bool sampled = fv_choice_index("auto|video", item->type) >= 0;
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {(raw || item->format || given.size) && !(item->format && given.size),
         "raw pixels need --format and --size"},
        {item->format && !raw && !frames, "--format goes with --type raw or frames"},
        {(item->stride || item->matrix || item->range) && !item->format,
         "--stride, --matrix and --range go with --format"},
        {given.split && !(frames && item->format), "--split goes with --type frames and --format"},
        {given.timestamps && !frames, "--timestamps goes with --type frames"},
        {item->fps > 0 && !sampled && !frames, "--fps goes with videos and --type frames"},
        {(item->num_frames || item->start > 0 || item->end > 0) && !sampled,
         "--num-frames, --start and --end go with videos"},
        {item->fps > 0 && (item->num_frames || given.timestamps),
         "give one of --fps, --num-frames and --timestamps"},
        {item->end > 0 && item->end <= item->start, "--end must be after --start"},
    };
    for (size_t i = 0; i < FV_COUNT(rules); i++)
        if (rules[i].broken)
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s", rules[i].rule);
    return FOVEA_OK;
}

fovea_status fv_recipe_read(fv_recipe *recipe, fovea_error *err)
{
    *recipe = (fv_recipe){.query = given.query, .item = given.item, .split = FV_MAX(given.split, 1)};
    recipe->query.priority = (int)given.priority;
    fovea_query_item *item = &recipe->item;
    if (!item->type)
        item->type = item->format ? "raw" : "auto";
    FV_TRY(check_combination(item, err));
    recipe->one_clip = !strcmp(item->type, "frames");
    if (!strcmp(item->type, "auto") && item->fps == 0 && !item->num_frames && item->start == 0 &&
        item->end == 0)
        item->type = NULL;
    if (given.size) {
        int width, height;
        FV_TRY(fv_flag_size("size", given.size, MOST_SIDE, &width, &height, err));
        item->width = width;
        item->height = height;
    }
    return given.timestamps ? read_timestamps(recipe, given.timestamps, err) : FOVEA_OK;
}

void fv_recipe_free(fv_recipe *recipe)
{
    free((void *)recipe->item.timestamps);
}

fovea_status fv_recipe_load(const fv_recipe *recipe, const fv_files *files, uint64_t limit,
                            fv_contents *contents, fovea_error *err)
{
    const size_t count = files->count * (size_t)recipe->split;
    if (recipe->item.timestamps && recipe->timestamp_count != count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--timestamps has %zu times for %zu frames",
                       recipe->timestamp_count, count);
    return fv_contents_read(files, recipe->split, limit, contents, err);
}

fovea_query fv_recipe_apply(const fv_recipe *recipe, const fovea_file *files, size_t count,
                            fovea_query_item *items)
{
    fovea_query query = recipe->query;
    query.files = files;
    query.file_count = count;
    if (!recipe->item.type)
        return query;
    query.items = items;
    query.item_count = recipe->one_clip ? 1 : count;
    for (size_t i = 0; i < query.item_count; i++)
        items[i] = recipe->item;
    if (recipe->one_clip)
        items->count = count;
    return query;
}

static json_t *number_or_nothing(double value)
{
    return value == 0 ? NULL : value == floor(value) ? json_integer((json_int_t)value) : json_real(value);
}

json_t *fv_recipe_json(const fv_recipe *recipe)
{
    const fovea_query *query = &recipe->query;
    const fovea_query_item *item = &recipe->item;
    json_t *options = json_pack("{ss* ss* ss* ss* ss*}", "fit", query->fit, "type", item->type, "format",
                                item->format, "matrix", item->matrix, "range", item->range);
    const struct {
        const char *name;
        double value;
    } numbers[] = {
        {"min_pixels", (double)query->min_pixels},
        {"max_pixels", (double)query->max_pixels},
        {"total_pixels", (double)query->total_pixels},
        {"fps", item->fps},
        {"num_frames", (double)item->num_frames},
        {"start", item->start},
        {"end", item->end},
        {"width", (double)item->width},
        {"height", (double)item->height},
        {"stride", (double)item->stride},
    };
    for (size_t i = 0; i < FV_COUNT(numbers); i++)
        json_object_set_new(options, numbers[i].name, number_or_nothing(numbers[i].value));
    return options;
}
