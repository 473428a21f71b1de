#include "clients/cli/store/header.h"

#include <string.h>

#include <zlib.h>

#include "clients/cli/store/path.h"
#include "protocol/encode.h"
#include "protocol/fields.h"

#define FORMAT "fovea-embeddings"
enum { VERSION = 1 };

/* The last two are absent unless the vectors are texts' or logits. */
static const char *const kind_keys[] = {
    "output", "dtype", "normalize", "options", "fingerprint", "text_fingerprint", "classifier_fingerprint"};

const char *fv_header_text(const json_t *header, const char *name)
{
    const char *text = json_string_value(json_object_get(header, name));
    return text ? text : "";
}

/* Whatever else was asked for that shapes the vectors, by its name on the wire. Null if memory ran out. */
static json_t *other_options(const fv_request_flags *request)
{
    fovea_query query = request->query;
    query.output = query.dtype = NULL; /* these three have places of their own in the header */
    query.normalize = false;
    return fv_encode_options(&query, &request->item);
}

json_t *fv_header_make(const fv_request_flags *request, const fv_origin *origin, const char *directory)
{
    const fovea_query *query = &request->query;
    json_t *header =
        json_pack("{ss si so so so ss ss sb so ss* ss*}", "format", FORMAT, "version", VERSION, "model",
                  fv_json_text(origin->model), "fingerprint", fv_json_text(origin->fingerprint), "numerics",
                  fv_json_text(origin->numerics), "output", query->output, "dtype", query->dtype, "normalize",
                  query->normalize, "options", other_options(request), "text_fingerprint",
                  origin->text_fingerprint, "classifier_fingerprint", origin->classifier_fingerprint);
    if (header && fv_json_set_path(header, "directory", directory))
        return header;
    json_decref(header);
    return NULL;
}

static fovea_status check(json_t *header, const char *folder, fovea_error *err)
{
    const char *format, *text;
    int version, flag;
    if (json_unpack(header, "{ss si}", "format", &format, "version", &version))
        return fv_fail(err, FOVEA_BAD_MEDIA,
                       "%s/" FV_MANIFEST_NAME " is not fovea's, or its first line is damaged", folder);
    if (strcmp(format, FORMAT) != 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s/" FV_MANIFEST_NAME " is not fovea's", folder);
    if (version != VERSION)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s has format version %d, and this release writes %d", folder,
                       version, VERSION);
    if (json_unpack(header, "{ss ss ss sb s{}}", "fingerprint", &text, "output", &text, "directory", &text,
                    "normalize", &flag, "options") ||
        *text != '/' || !fovea_row_bytes(fv_header_text(header, "dtype"), 1))
        return fv_fail(err, FOVEA_BAD_MEDIA, "the first line of %s/" FV_MANIFEST_NAME " is damaged", folder);
    return FOVEA_OK;
}

fovea_status fv_header_parse(const char *line, size_t length, const char *folder, json_t **header,
                             fovea_error *err)
{
    json_t *parsed = json_loadb(line, length, 0, NULL);
    const fovea_status status = check(parsed, folder, err);
    *header = status == FOVEA_OK ? json_incref(parsed) : NULL;
    json_decref(parsed);
    return status;
}

/* `salvage` decides which files get in, and changes no vector of the others. */
static bool options_agree(const json_t *stored, const json_t *wanted)
{
    json_t *theirs = json_copy((json_t *)stored), *ours = json_copy((json_t *)wanted);
    json_object_del(theirs, "salvage");
    json_object_del(ours, "salvage");
    const bool agree = json_equal(theirs, ours);
    json_decref(theirs);
    json_decref(ours);
    return agree;
}

fovea_status fv_header_compare(const json_t *stored, const json_t *wanted, const char *folder,
                               fovea_error *err)
{
    for (size_t i = 0; i < FV_COUNT(kind_keys); i++) {
        const json_t *theirs = json_object_get(stored, kind_keys[i]),
                     *ours = json_object_get(wanted, kind_keys[i]);
        if (json_is_object(theirs) ? options_agree(theirs, ours) : theirs == ours || json_equal(theirs, ours))
            continue;
        char texts[2][160] = {"", ""};
        json_dumpb(theirs, texts[0], sizeof texts[0] - 1, JSON_ENCODE_ANY);
        json_dumpb(ours, texts[1], sizeof texts[1] - 1, JSON_ENCODE_ANY);
        return fv_fail(err, FOVEA_MISMATCH,
                       "%s was made with %s %s, but this run has %s: give --out another folder", folder,
                       kind_keys[i], texts[0], texts[1]);
    }
    return FOVEA_OK;
}

static int add_to_crc(const char *text, size_t bytes, void *crc)
{
    *(uLong *)crc = crc32_z(*(uLong *)crc, (const Bytef *)text, bytes);
    return 0;
}

uint32_t fv_header_crc(const json_t *header)
{
    uLong crc = 0;
    for (size_t i = 0; i < FV_COUNT(kind_keys); i++) /* six digits are the same in every version of Jansson */
        json_dump_callback(json_object_get(header, kind_keys[i]), add_to_crc, &crc,
                           JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(6));
    return (uint32_t)crc;
}

static bool set_option(const fv_field *field, json_t *value, void *base)
{
    if (!field || !field->sent.size)
        return false;
    void *member = fv_member_at(field->sent, base);
    switch (field->kind) {
    case FV_FIELD_SWITCH: *(bool *)member = json_is_true(value); return true;
    case FV_FIELD_NUMBER:
        if (!fv_is_within(&field->allowed, json_number_value(value)))
            return false;
        fv_field_store(field, field->sent, base, json_number_value(value));
        return true;
    case FV_FIELD_TEXT:
    case FV_FIELD_CHOICE: return (*(const char **)member = json_string_value(value));
    case FV_FIELD_SIZE: return !json_unpack(value, "[ii]", (int *)member, (int *)member + 1);
    case FV_FIELD_TIMES:
    case FV_FIELD_LIST: return true; /* these belong to the files of the index, as crops do */
    }
    return false;
}

fovea_status fv_header_request(const json_t *header, fv_request_flags *request, fovea_error *err)
{
    *request = (fv_request_flags){.query = {.output = fv_header_text(header, "output"),
                                            .dtype = fv_header_text(header, "dtype"),
                                            .fingerprint = fv_header_text(header, "fingerprint")},
                                  .split = 1};
    json_t *options = json_object_get(header, "options"), *value;
    const char *name;
    json_object_foreach(options, name, value)
    {
        if (!set_option(fv_field_find(fv_request_fields, name), value, &request->query) &&
            !set_option(fv_field_find(fv_item_fields, name), value, &request->item))
            return fv_fail(err, FOVEA_UNSUPPORTED,
                           "the index was made with an option, %s, that this release lacks", name);
    }
    return FOVEA_OK;
}
