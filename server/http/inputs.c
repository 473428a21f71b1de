#include "server/http/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "base/choice.h"
#include "server/http/base64.h"

#define SEND_A_URI "send the file's bytes as a URI of the form data:image/jpeg;base64,..."
#define PICTURE_ENDINGS ".jpg|.jpeg|.png|.webp|.gif|.avif|.heic|.bmp|.tif|.tiff|.jxl"
#define OR_SAY_TEXT ", or set \"modality\":\"text\" to embed the string itself"

enum { LEAST_PICTURE_CHARACTERS = 32 }; /* of base64 */

static fovea_status add(fv_api_inputs *inputs, const char *type, fv_text payload, fovea_error *err)
{
    const size_t count = json_array_size(inputs->items);
    if (count == inputs->max_items)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "a request has at most %zu inputs (max_items); send them in batches", count);
    fovea_payload *payloads = realloc(inputs->payloads, (count + 1) * sizeof *payloads);
    if (!payloads)
        return fv_fail_memory(err);
    inputs->payloads = payloads;
    payloads[count] = (fovea_payload){payload.data, payload.bytes};
    if (!inputs->items)
        inputs->items = json_array();
    return json_array_append_new(inputs->items, json_pack("{ss}", "type", type)) ? fv_fail_memory(err)
                                                                                 : FOVEA_OK;
}

/* ---- Strings ---- */

static bool starts_with(const char *text, const char *prefix)
{
    return !strncasecmp(text, prefix, strlen(prefix));
}

/* Where a data: URI's base64 begins, or null. */
static char *find_base64(char *uri)
{
    char *comma = starts_with(uri, "data:") ? uri + strcspn(uri, ",\n") : uri;
    return comma - uri >= 12 && starts_with(comma - 7, ";base64,") ? comma + 1 : NULL;
}

/* A text may well begin with the word "data:". */
static bool is_data_uri(char *text)
{
    return starts_with(text, "data:image/") || starts_with(text, "data:video/") || find_base64(text);
}

static bool is_link(const char *text)
{
    return starts_with(text, "http://") || starts_with(text, "https://") || starts_with(text, "file:");
}

static bool is_path(const char *text)
{
    return *text == '/' || starts_with(text, "./") || starts_with(text, "../") || starts_with(text, "~/");
}

/* Whether the whole text is a picture's URL or path. */
static bool names_picture(const char *text)
{
    if (!(is_link(text) || is_path(text)) || strpbrk(text, is_path(text) ? "\n" : " \n"))
        return false;
    const size_t path = strcspn(text, "?#");
    const char *dot = memrchr(text, '.', path);
    char ending[8] = "";
    if (dot)
        snprintf(ending, sizeof ending, "%.*s", (int)FV_MIN(text + path - dot, 7), dot);
    return fv_is_choice_in_any_case(PICTURE_ENDINGS, ending);
}

/* Only JPEG, PNG, GIF and WebP count. In base64, shorter signatures could begin an honest text. */
static bool is_bare_picture(fv_text text)
{
    static const char *const signatures[] = {"/9j/", "iVBORw0KGg", "R0lGOD", "UklGR"};
    for (size_t i = 0; i < FV_COUNT(signatures); i++)
        if (!strncmp(text.data, signatures[i], strlen(signatures[i])))
            return text.bytes >= LEAST_PICTURE_CHARACTERS &&
                   !memchr(text.data, ' ', LEAST_PICTURE_CHARACTERS);
    return false;
}

static fovea_status refuse_pair(fovea_error *err)
{
    return fv_fail(err, FOVEA_UNSUPPORTED,
                   "one vector is made of one text or one picture, not of several together; send them as "
                   "separate inputs");
}

/* A file is a data: URI, or bare base64. The engine recognises it by its content, and `video` only adds that
 * an animation is to be played. */
static fovea_status add_file(fv_api_inputs *inputs, fv_text text, bool video, fovea_error *err)
{
    char *base64 = find_base64(text.data);
    if (!base64 && starts_with(text.data, "data:"))
        return fv_fail(err, FOVEA_BAD_REQUEST, "the URI lacks \";base64,\"; " SEND_A_URI);
    if (is_link(text.data))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "the server fetches no URL and reads no path, such as \"%.80s\"; " SEND_A_URI,
                       text.data);
    fv_text file = base64 ? (fv_text){base64, text.bytes - (size_t)(base64 - text.data)} : text;
    video |= starts_with(text.data, "data:video/");
    if (fv_base64_decode(file.data, &file.bytes, err) != FOVEA_OK)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s; %s" SEND_A_URI, err->message,
                       base64 ? "" : "the server fetches no URL and reads no path, so ");
    if (!file.bytes)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the picture is empty; " SEND_A_URI);
    return add(inputs, video ? "video" : "auto", file, err);
}

/* What was surely meant as a picture is not embedded as text, since that would give a vector that is silently
 * wrong. */
static fovea_status add_string(fv_api_inputs *inputs, fv_text text, fovea_error *err)
{
    if (inputs->modality == FV_MODALITY_IMAGE || is_data_uri(text.data))
        return add_file(inputs, text, false, err);
    if (inputs->modality == FV_MODALITY_UNSAID) {
        char *space = strrchr(text.data, ' ');
        if (space && starts_with(space + 1, "data:image/") && find_base64(space + 1))
            return refuse_pair(err);
        if (is_bare_picture(text))
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "this is a picture's bare base64; " SEND_A_URI OR_SAY_TEXT);
        if (names_picture(text.data))
            return fv_fail(
                err, FOVEA_UNSUPPORTED,
                "the server fetches no URL and reads no path, such as \"%.80s\"; " SEND_A_URI OR_SAY_TEXT,
                text.data);
    }
    return add(inputs, "text", text, err);
}

/* ---- Objects ---- */

fovea_status fv_inputs_refuse_field(const char *name, fovea_error *err)
{
    return fv_fail(err, FOVEA_UNSUPPORTED,
                   "%s does not apply here, where each whole input gives one pooled vector; use fovea's own "
                   "clients for tokens, logits, layers and crops",
                   name);
}

/* Jina's items and the parts of a chat message have one of the members before `crops`. */
#define PART_NAMES "text|image|bytes|url|image_url|video|video_url|crops"
enum { TEXT, IMAGE, BYTES, URL, IMAGE_URL, VIDEO, VIDEO_URL, CROPS, PART_COUNT };

/* With `skip_empty`, an empty text adds nothing. */
static fovea_status add_object(fv_api_inputs *inputs, fv_json object, bool skip_empty, fovea_error *err)
{
    fv_json members[PART_COUNT];
    fv_json_members(object, PART_NAMES, members, PART_COUNT);
    if (members[CROPS].kind)
        return fv_inputs_refuse_field("crops", err);
    int which = -1;
    for (int i = 0; i < PART_COUNT; i++) {
        if (members[i].kind && which >= 0)
            return refuse_pair(err);
        which = members[i].kind ? i : which;
    }
    fv_json value = which < 0 ? (fv_json){0} : members[which];
    if (which != TEXT && value.kind == FV_JSON_OBJECT)
        fv_json_members(value, "url", &value, 1);
    if (value.kind != FV_JSON_STRING)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "an object needs a string as its text, image, image_url or video_url");

    const fv_text text = fv_json_string(value);
    if (which != TEXT)
        return add_file(inputs, text, which >= VIDEO, err);
    return skip_empty && !text.bytes ? FOVEA_OK : add(inputs, "text", text, err);
}

/* ---- `input` ---- */

static fovea_status add_input(fv_api_inputs *inputs, fv_json value, fovea_error *err)
{
    if (value.kind == FV_JSON_STRING)
        return add_string(inputs, fv_json_string(value), err);
    if (value.kind == FV_JSON_OBJECT)
        return add_object(inputs, value, false, err);
    fv_json first = value;
    if (value.kind == FV_JSON_ARRAY)
        fv_json_next(&value, &first);
    if (first.kind == FV_JSON_NUMBER)
        return fv_fail(
            err, FOVEA_UNSUPPORTED,
            "token arrays are not accepted, since this model has a vocabulary of its own; send the "
            "text itself. With LangChain's OpenAIEmbeddings, pass check_embedding_ctx_length=False");
    return fv_fail(err, FOVEA_BAD_REQUEST,
                   "an input must be a text, a data: URI, or an object with a text or an image");
}

fovea_status fv_inputs_read_list(fv_api_inputs *inputs, fv_json input, fovea_error *err)
{
    if (input.kind != FV_JSON_ARRAY)
        return add_input(inputs, input, err);
    for (fv_json element; fv_json_next(&input, &element);)
        FV_TRY(add_input(inputs, element, err));
    return FOVEA_OK;
}

/* ---- `messages` ---- */

static fovea_status add_part(fv_api_inputs *inputs, fv_json part, fovea_error *err)
{
    if (part.kind == FV_JSON_OBJECT) {
        FV_TRY(add_object(inputs, part, true, err));
    } else if (part.kind == FV_JSON_STRING) {
        const fv_text text = fv_json_string(part);
        FV_TRY(text.bytes ? add_string(inputs, text, err) : FOVEA_OK);
    } else if (part.kind) {
        return fv_fail(err, FOVEA_BAD_REQUEST, "a message's content must be a string, or an array of parts");
    }
    return json_array_size(inputs->items) > 1 ? refuse_pair(err) : FOVEA_OK;
}

/* No model here takes an instruction, so a system message adds nothing. */
static fovea_status add_message(fv_api_inputs *inputs, fv_json message, fovea_error *err)
{
    if (message.kind != FV_JSON_OBJECT)
        return fv_fail(err, FOVEA_BAD_REQUEST, "a message must be an object with a role and content");
    enum { ROLE, CONTENT, COUNT };
    fv_json members[COUNT];
    fv_json_members(message, "role|content", members, COUNT);
    if (members[ROLE].kind == FV_JSON_STRING &&
        fv_choice_index("system|developer", fv_json_name(members[ROLE])) >= 0)
        return FOVEA_OK;
    if (members[CONTENT].kind != FV_JSON_ARRAY)
        return add_part(inputs, members[CONTENT], err);
    for (fv_json part; fv_json_next(&members[CONTENT], &part);)
        FV_TRY(add_part(inputs, part, err));
    return FOVEA_OK;
}

fovea_status fv_inputs_read_messages(fv_api_inputs *inputs, fv_json messages, fovea_error *err)
{
    if (messages.kind != FV_JSON_ARRAY)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "expected an array, such as [{\"role\":\"user\",\"content\":\"a cat\"}]");
    for (fv_json message; fv_json_next(&messages, &message);)
        FV_TRY(add_message(inputs, message, err));
    return FOVEA_OK;
}
