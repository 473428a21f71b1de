#include "clients/cli/request/request_flags.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"
#include "config/text.h"
#include "protocol/fields.h"
#include "protocol/request.h"
#include "protocol/wire.h"

static struct {
    fovea_query query;
    fovea_query_item item;
    int64_t split;
    const char *timestamps;
    int frame_size[2];
    fv_words texts;
} given = {.query.dtype = "f32"};

const fv_flag fv_text_flags[] = {
    {"text", "WORDS", "embed these words instead of files; repeat it for several texts",
     .list = &given.texts},
    {0},
};

/* ---- Flags from the table of fields ---- */

static fovea_status take_number(const fv_flag *flag, const char *text, fovea_error *err)
{
    const fv_field *field = flag->row;
    double value;
    FV_TRY(fv_read_number(text, &field->allowed, &value, err));
    fv_field_store(field, field->sent, flag->user, value);
    return FOVEA_OK;
}

static fovea_status take_size(const fv_flag *flag, const char *text, fovea_error *err)
{
    int *size = flag->user;
    return fv_read_size(text, INT_MAX, &size[0], &size[1], err);
}

/* Repeating the flag lengthens the list. */
static fovea_status take_list(const fv_flag *flag, const char *text, fovea_error *err)
{
    const fv_field *field = flag->row;
    fv_integer_list list = fv_list_load(field->sent, flag->user);
    size_t count = list.count * field->columns;
    int *values = reallocarray((int *)list.values, count + strlen(text) + 1, sizeof *values);
    char *copy = strdup(text), *rest = copy;
    fovea_status status = values && copy ? FOVEA_OK : fv_fail_memory(err);
    for (double value; status == FOVEA_OK && rest;)
        if ((status = fv_read_number(strsep(&rest, ",;"), &field->allowed, &value, err)) == FOVEA_OK)
            values[count++] = (int)value;
    free(copy);
    if (values)
        fv_list_store(field->sent, flag->user, (fv_integer_list){values, count / field->columns});
    return status == FOVEA_OK && count % field->columns ? fv_expected(field->form, text, err) : status;
}

static fv_flag flag_for(const fv_field *field, void *base)
{
    fv_flag flag = {field->help ? field->name : NULL, field->form, field->help, .row = field, .user = base};
    if (field->kind == FV_FIELD_SIZE)
        return (fv_flag){flag.name, field->form, field->help, .take = take_size,
                         .user = fv_member_at(field->sent, base)};
    if (field->kind == FV_FIELD_NUMBER)
        flag.take = take_number;
    else if (field->kind == FV_FIELD_LIST)
        flag.take = take_list;
    else if (field->kind == FV_FIELD_SWITCH)
        flag.on = fv_member_at(field->sent, base);
    else if (field->kind == FV_FIELD_TIMES)
        flag.text = &given.timestamps;
    else
        flag.text = fv_member_at(field->sent, base);
    return flag;
}

bool fv_make_request_flag(size_t row, void *user, fv_flag *flag)
{
    (void)user;
    *flag = flag_for(&fv_request_fields[row], &given.query);
    return fv_request_fields[row].name;
}

bool fv_make_item_flag(size_t row, void *user, fv_flag *flag)
{
    static const fv_flag more[] = {
        {"frame_size", "WxH", "of a raw frame; without this flag, --size gives it", .take = take_size,
         .user = given.frame_size},
        {"split", "N", "each file holds N raw frames of the list, end to end", .integer = &given.split,
         .allowed = {FV_WHOLE, 1, FV_WIRE_MAX_PAYLOADS}},
        {0},
    };
    (void)user;
    size_t fields = 0;
    while (fv_item_fields[fields].name)
        fields++;
    *flag = row < fields ? flag_for(&fv_item_fields[row], &given.item) : more[row - fields];
    return row < fields || flag->name;
}

/* ---- What they add up to ---- */

static fovea_status read_timestamps(fv_request_flags *request, const char *text, fovea_error *err)
{
    const fv_interval *allowed = &fv_field_find(fv_item_fields, "timestamps")->allowed;
    double *times = calloc(strlen(text) + 1, sizeof *times);
    char *copy = strdup(text), *rest = copy;
    request->item.timestamps = times;
    fovea_status status = times && copy ? FOVEA_OK : fv_fail_memory(err);
    while (status == FOVEA_OK && rest)
        status = fv_read_number(strsep(&rest, ","), allowed, &times[request->timestamp_count++], err);
    free(copy);
    return fv_blame_flag("timestamps", status, err);
}

static fovea_status refuse_for_type(const fv_field *field, fovea_error *err)
{
    char shown[FV_FLAG_NAME_SIZE], types[sizeof FV_WIRE_ITEM_TYPES] = "";
    const char *word;
    for (int type = 0, length; (word = fv_choice_at(FV_WIRE_ITEM_TYPES, type, &length)); type++) {
        const size_t used = strlen(types);
        if (fv_field_applies(field, type))
            snprintf(types + used, sizeof types - used, "%s%.*s", used ? "|" : "", length, word);
    }
    return fv_fail(err, FOVEA_BAD_REQUEST, "--%s goes with --type %s", fv_flag_shown(field->name, shown),
                   types);
}

/* Flags that would be ignored are mistakes. */
static fovea_status check_combination(const fovea_query_item *item, fovea_error *err)
{
    const int type = fv_choice_index(FV_WIRE_ITEM_TYPES, item->type);
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {given.texts.count && type != FOVEA_ITEM_TEXT, "--text takes no other --type"},
        {(type == FOVEA_ITEM_RAW || item->format || item->width) && !(item->format && item->width),
         "raw pixels need --format and --size"},
        {(item->stride || item->matrix || item->range) && !item->format,
         "--stride, --matrix and --range go with --format"},
        {given.split && !(type == FOVEA_ITEM_FRAMES && item->format),
         "--split goes with --type frames and --format"},
        {item->fps > 0 && (item->num_frames || item->timestamps),
         "give one of --fps, --num-frames and --timestamps"},
        {item->end > 0 && item->end <= item->start, "--end must be after --start"},
    };
    for (size_t i = 0; i < FV_COUNT(rules); i++) {
        if (rules[i].broken)
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s", rules[i].rule);
    }
    for (const fv_field *field = fv_item_fields; field->name; field++) {
        if (fv_field_is_sent(field, item) && !fv_field_applies(field, type))
            return refuse_for_type(field, err);
    }
    return FOVEA_OK;
}

static bool says_only_its_type(fovea_query_item item)
{
    item.type = NULL;
    for (const fv_field *field = fv_item_fields; field->name; field++) {
        if (fv_field_is_sent(field, &item))
            return false;
    }
    return true;
}

/* Before requests had a size, --size was that of a raw frame. It still is, unless --frame-size says that. */
static void settle_frame_size(fv_request_flags *request)
{
    int *size = request->query.size;
    const bool as_released = request->item.format && !given.frame_size[0];
    request->item.width = as_released ? size[0] : given.frame_size[0];
    request->item.height = as_released ? size[1] : given.frame_size[1];
    if (as_released)
        size[0] = size[1] = 0;
}

fovea_status fv_request_flags_read(fv_request_flags *request, fovea_error *err)
{
    *request = (fv_request_flags){
        .query = given.query, .item = given.item, .split = FV_MAX(given.split, 1), .texts = given.texts};
    fovea_query_item *item = &request->item;
    if (!item->type)
        item->type = given.texts.count ? "text" : item->format ? "raw" : "auto";
    if (given.timestamps)
        FV_TRY(read_timestamps(request, given.timestamps, err));
    settle_frame_size(request);
    FV_TRY(check_combination(item, err));
    request->one_clip = !strcmp(item->type, "frames");
    if (!strcmp(item->type, "auto") && says_only_its_type(*item))
        item->type = NULL;
    return FOVEA_OK;
}

void fv_request_flags_free(fv_request_flags *request)
{
    free((void *)request->item.timestamps);
}

bool fv_request_is_text(const fv_request_flags *request)
{
    return request->item.type && !strcmp(request->item.type, "text");
}

fovea_status fv_request_flags_list(const fv_request_flags *request, const fv_words *paths, fv_files *files,
                                   fovea_error *err)
{
    if (!request->texts.count)
        return fv_files_list(paths, files, err);
    if (paths->count)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "give --text or paths, not both, and quote a text of several words: \"%.80s\" was "
                       "taken for a path",
                       paths->at[0]);
    return fv_files_list_texts(&request->texts, files, err);
}

fovea_status fv_request_flags_load(const fv_request_flags *request, const fv_files *files, uint64_t limit,
                                   fv_contents *contents, fovea_error *err)
{
    const size_t count = files->count * (size_t)request->split;
    if (request->item.timestamps && request->timestamp_count != count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--timestamps has %zu times for %zu frames",
                       request->timestamp_count, count);
    return fv_contents_read(files, request->split, limit, contents, err);
}

fovea_query fv_request_flags_apply(const fv_request_flags *request, const fovea_file *files, size_t count,
                                   fovea_query_item *items)
{
    fovea_query query = request->query;
    query.files = files;
    query.file_count = count;
    if (!request->item.type)
        return query;
    query.items = items;
    query.item_count = request->one_clip ? 1 : count;
    for (size_t i = 0; i < query.item_count; i++)
        items[i] = request->item;
    if (request->one_clip)
        items->count = count;
    return query;
}
