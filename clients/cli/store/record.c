#include "clients/cli/store/record.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <sodium.h>

#include "clients/cli/output/print.h"
#include "clients/cli/store/path.h"

/* ---- Details ---- */

/* Releases `object`. */
static char *members_of(json_t *object)
{
    char *text = json_dumps(object, JSON_COMPACT | JSON_EMBED | JSON_REAL_PRECISION(12));
    json_decref(object);
    return text;
}

char *fv_details_of_array(const fovea_array *array)
{
    return members_of(fv_json_array(array));
}

char *fv_details_of_error(const fovea_error *error)
{
    return members_of(json_pack("{s{ss ss}}", "error", "code", fovea_status_name(error->status), "message",
                                error->message));
}

json_t *fv_record_details(const fv_record *record)
{
    char *text;
    if (asprintf(&text, "{%s}", record->details) < 0)
        return NULL;
    json_t *object = json_loads(text, 0, NULL);
    free(text);
    return object;
}

void fv_record_clear(fv_record *record)
{
    free(record->path);
    free(record->details);
    memset(record, 0, sizeof *record);
}

/* ---- Writing ---- */

bool fv_record_write(const fv_record *record, FILE *out)
{
    json_t *name = json_object();
    char *path = fv_json_set_path(name, "path", record->path) ? members_of(json_incref(name)) : NULL;
    json_decref(name);
    if (!path)
        return false;
    fprintf(out, "{%s,", path);
    free(path);

    if (record->kind == FV_EMBEDDED)
        fprintf(out, "\"shard\":\"" FV_SHARD_NAME "\",\"row\":%d,\"rows\":%d,", record->shard, record->row,
                record->rows);
    fputs(record->details, out);
    if (record->kind == FV_NOT_MEDIA)
        fputs(",\"media\":false", out);
    if (record->has_crc)
        fprintf(out, ",\"crc\":%" PRIu32, record->crc);
    const fv_stamp *stamp = &record->stamp;
    if (record->stamped)
        fprintf(out,
                ",\"size\":%" PRId64 ",\"mtime_ns\":%" PRId64 ",\"ctime_ns\":%" PRId64 ",\"inode\":%" PRId64,
                stamp->size, stamp->mtime_ns, stamp->ctime_ns, stamp->inode);
    else if (record->embedded_ns)
        fprintf(out, ",\"embedded_ns\":%" PRId64, record->embedded_ns);
    char hex[2 * FV_HASH_BYTES + 1];
    if (record->hashed)
        fprintf(out, ",\"blake2b\":\"%s\"", sodium_bin2hex(hex, sizeof hex, record->hash, FV_HASH_BYTES));
    return fputs("}\n", out) >= 0 && !ferror(out);
}

/* ---- Reading ---- */

/* Matches `pattern` at *text, and moves past it. Each '#' stands for a plain JSON integer, which goes to the
 * next argument, an int64_t *. */
static bool scan(const char **text, const char *pattern, ...)
{
    va_list numbers;
    va_start(numbers, pattern);
    const char *at = *text;
    for (; *pattern; pattern++) {
        if (*pattern != '#') {
            if (*at++ != *pattern)
                break;
            continue;
        }
        const char *first = at;
        uint64_t value = 0;
        while (*at >= '0' && *at <= '9' && at - first < 19)
            value = 10 * value + (uint64_t)(*at++ - '0');
        if (at == first || (*first == '0' && at > first + 1) || value > INT64_MAX)
            break;
        *va_arg(numbers, int64_t *) = (int64_t)value;
    }
    va_end(numbers);
    *text = at;
    return !*pattern;
}

static bool scan_shard(const char **text, fv_record *record)
{
    if (!scan(text, "shard-") || strspn(*text, "0123456789") < 5)
        return false;
    char *end;
    const long number = strtol(*text, &end, 10);
    const bool padded_right = end == *text + 5 || **text != '0';
    *text = end;
    record->shard = (int)number;
    return padded_right && number < FV_MAX_SHARDS && scan(text, ".npy");
}

static bool scan_hash(const char **text, fv_record *record)
{
    record->hashed = strnlen(*text, 2 * FV_HASH_BYTES) == 2 * FV_HASH_BYTES &&
                     !sodium_hex2bin(record->hash, FV_HASH_BYTES, *text, 2 * FV_HASH_BYTES, NULL, NULL, NULL);
    *text += record->hashed ? 2 * FV_HASH_BYTES : 0;
    return record->hashed;
}

static bool set_rows(fv_record *record, int64_t row, int64_t rows)
{
    record->row = (int)row;
    record->rows = (int)rows;
    return row >= 0 && rows > 0 && rows <= INT_MAX && row <= INT_MAX - rows;
}

/* Nearly all the lines of a library are those of pictures, exactly as fv_record_write leaves them. Jansson
 * would spend longer on one than the kernel does on its file's stat. */
static bool parse_usual(fv_record *record, const char *line, size_t length)
{
    const char *at = line;
    if (!scan(&at, "{\"path\":\""))
        return false;
    const char *path = at, *path_end = at += strcspn(at, "\"\\");
    int64_t row, crc, unused;
    if (!scan(&at, "\",\"shard\":\"") || !scan_shard(&at, record) ||
        !scan(&at, "\",\"row\":#,\"rows\":1,", &row))
        return false;
    const char *details = at;
    if (!scan(&at, "\"shape\":[#],\"grid_thw\":[#,#,#]", &record->columns, &unused, &unused, &unused))
        return false;
    const char *details_end = at;
    fv_stamp *stamp = &record->stamp;
    if (!scan(&at, ",\"crc\":#,\"size\":#,\"mtime_ns\":#,\"ctime_ns\":#,\"inode\":#,\"blake2b\":\"", &crc,
              &stamp->size, &stamp->mtime_ns, &stamp->ctime_ns, &stamp->inode) ||
        !scan_hash(&at, record) || !scan(&at, "\"}\n") || at != line + length || !set_rows(record, row, 1))
        return false;
    record->stamped = record->has_crc = true;
    record->crc = (uint32_t)crc;
    record->path = strndup(path, (size_t)(path_end - path));
    record->details = strndup(details, (size_t)(details_end - details));
    if (!record->path || !record->details)
        return false;
    fv_sanitize_text(record->path);
    return !memcmp(record->path, path, (size_t)(path_end - path));
}

/* Takes the member out of the line. False if it is no integer. */
static bool take_integer(json_t *line, const char *name, int64_t *value)
{
    const bool found = json_is_integer(json_object_get(line, name));
    *value = json_integer_value(json_object_get(line, name));
    json_object_del(line, name);
    return found;
}

static bool take_rows(fv_record *record, json_t *line)
{
    const json_t *shape = json_object_get(line, "shape");
    record->columns = json_integer_value(json_array_get(shape, json_array_size(shape) - 1));
    const char *shard = json_string_value(json_object_get(line, "shard"));
    int64_t row, rows, crc;
    record->has_crc = take_integer(line, "crc", &crc);
    record->crc = (uint32_t)crc;
    return shard && scan_shard(&shard, record) && !*shard && take_integer(line, "row", &row) &&
           take_integer(line, "rows", &rows) && set_rows(record, row, rows) && record->columns > 0;
}

static bool take_failure(fv_record *record, json_t *line)
{
    record->kind = json_is_false(json_object_get(line, "media")) ? FV_NOT_MEDIA : FV_SKIPPED;
    const char *code, *message;
    return !json_unpack(line, "{s{ss ss}}", "error", "code", &code, "message", &message);
}

static fovea_status parse_any(fv_record *record, json_t *line, fovea_error *err)
{
    static const char *const known[] = {"path", "path_hex", "shard", "media", "blake2b"};
    const bool sound = json_object_get(line, "error") ? take_failure(record, line) : take_rows(record, line);
    errno = 0;
    if (!sound || !(record->path = fv_json_get_path(line, "path")))
        return errno == ENOMEM ? fv_fail_memory(err) : fv_fail(err, FOVEA_BAD_MEDIA, "a field is missing");
    fv_stamp *stamp = &record->stamp;
    const int parts = take_integer(line, "size", &stamp->size) + take_integer(line, "inode", &stamp->inode) +
                      take_integer(line, "mtime_ns", &stamp->mtime_ns) +
                      take_integer(line, "ctime_ns", &stamp->ctime_ns);
    record->stamped = parts == 4;
    take_integer(line, "embedded_ns", &record->embedded_ns);
    const char *hex = json_string_value(json_object_get(line, "blake2b"));
    if (hex)
        scan_hash(&hex, record);
    for (size_t i = 0; i < FV_COUNT(known); i++)
        json_object_del(line, known[i]);
    record->details = members_of(json_incref(line));
    return record->details ? FOVEA_OK : fv_fail_memory(err);
}

fovea_status fv_record_parse(fv_record *record, const char *line, size_t length, fovea_error *err)
{
    *record = (fv_record){0};
    if (parse_usual(record, line, length))
        return FOVEA_OK;
    fv_record_clear(record);
    errno = 0;
    json_error_t why;
    json_t *object = json_loadb(line, length, 0, &why);
    if (!object) /* a lack of memory must not pass for damage, which would cost the line */
        return errno == ENOMEM ? fv_fail_memory(err) : fv_fail(err, FOVEA_BAD_MEDIA, "%s", why.text);
    const fovea_status status = parse_any(record, object, err);
    json_decref(object);
    if (status != FOVEA_OK)
        fv_record_clear(record);
    return status;
}
