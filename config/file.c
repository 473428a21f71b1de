#include "config/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "config/values.h"

/* libyaml limits nothing itself. Aliases share nodes, so only merges, which are followed, can multiply work.
 */
enum {
    MAX_FILE_BYTES = 256 << 10,
    MAX_DEPTH = 16,
    MAX_EVENTS = 10000,
    MAX_MERGES = 64,
    MAX_LIST_BYTES = 8192
};

typedef struct yaml_file {
    const char *path;
    unsigned char *text;
    size_t bytes;
    yaml_document_t document;
    int merges;
    fv_config *config;
    fovea_error *err;
} yaml_file;

static fovea_status fail_at(const yaml_file *f, yaml_mark_t mark, const char *message)
{
    return fv_fail(f->err, FOVEA_BAD_REQUEST, "%s:%zu: %s", f->path, mark.line + 1, message);
}

static fovea_status read_bytes(yaml_file *f)
{
    FILE *file = fopen(f->path, "rbe");
    if (!file)
        return fv_fail(f->err, FOVEA_BAD_REQUEST, "%s: cannot open it: %s", f->path, strerror(errno));
    f->bytes = fread(f->text, 1, MAX_FILE_BYTES + 1, file);
    const int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return fv_fail(f->err, FOVEA_BAD_REQUEST, "%s: cannot read it: %s", f->path, strerror(failure));
    if (f->bytes > MAX_FILE_BYTES)
        return fv_fail(f->err, FOVEA_BAD_REQUEST, "%s: a configuration file has at most %d bytes", f->path,
                       MAX_FILE_BYTES);
    return FOVEA_OK;
}

/* ---- Syntax ---- */

static fovea_status explain(const yaml_file *f, const yaml_parser_t *parser)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return fv_fail_memory(f->err);
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 1;
        for (size_t i = 0; i < FV_MIN(parser->problem_offset, f->bytes); i++)
            line += f->text[i] == '\n';
        return fv_fail(f->err, FOVEA_BAD_REQUEST, "%s:%zu: %s; save the file as UTF-8 text", f->path, line,
                       parser->problem);
    }
    const bool tabs = memchr(f->text, '\t', f->bytes) && parser->error == YAML_SCANNER_ERROR;
    return fv_fail(f->err, FOVEA_BAD_REQUEST, "%s:%zu: not valid YAML: %s%s%s%s", f->path,
                   parser->problem_mark.line + 1, parser->problem, parser->context ? " " : "",
                   parser->context ? parser->context : "", tabs ? " (indent with spaces, not tabs)" : "");
}

static fovea_status check_events(yaml_file *f, yaml_parser_t *parser)
{
    int depth = 0, documents = 0;
    for (int count = 0;; count++) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return explain(f, parser);
        const yaml_event_type_t type = event.type;
        const yaml_mark_t mark = event.start_mark;
        const bool opens = type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        documents += !depth && (opens || (type == YAML_SCALAR_EVENT && event.data.scalar.length));
        depth += opens - (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT);
        yaml_event_delete(&event);

        if (type == YAML_STREAM_END_EVENT)
            return FOVEA_OK;
        if (documents > 1)
            return fail_at(f, mark, "a second document starts here; keep the settings in one, without ---");
        if (depth > MAX_DEPTH)
            return fail_at(f, mark, "nested too deeply; settings are plain `key: value` lines");
        if (count > MAX_EVENTS)
            return fail_at(f, mark, "too many values for a configuration file");
    }
}

/* ---- Settings ---- */

static const char *text_of(const yaml_node_t *scalar)
{
    return (const char *)scalar->data.scalar.value;
}

static bool is_text(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE && strlen(text_of(node)) == node->data.scalar.length;
}

static bool is_null(const yaml_node_t *node)
{
    return is_text(node) && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text_of(node) || !strcmp(text_of(node), "~") || !strcasecmp(text_of(node), "null"));
}

static bool is_merge(const yaml_node_t *key)
{
    return is_text(key) && !strcmp(text_of(key), "<<");
}

static yaml_node_t *node_at(yaml_file *f, int index)
{
    return yaml_document_get_node(&f->document, index);
}

static fovea_status refuse_repeat(yaml_file *f, const yaml_node_t *mapping, const yaml_node_pair_t *pair,
                                  const fv_setting *setting, fovea_error *err)
{
    for (const yaml_node_pair_t *earlier = mapping->data.mapping.pairs.start; earlier < pair; earlier++) {
        const yaml_node_t *key = node_at(f, earlier->key);
        if (fv_setting_find(text_of(key), key->data.scalar.length) == setting)
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s is already set on line %zu", setting->key,
                           key->start_mark.line + 1);
    }
    return FOVEA_OK;
}

/* A YAML list stands for its entries with commas between them. */
static fovea_status apply_list(yaml_file *f, const fv_setting *setting, const yaml_node_t *list,
                               fovea_error *err)
{
    char joined[MAX_LIST_BYTES] = "";
    size_t used = 0;
    for (const int *item = list->data.sequence.items.start; item < list->data.sequence.items.top; item++) {
        const yaml_node_t *entry = node_at(f, *item);
        if (!is_text(entry))
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s: expected a list of names", setting->key);
        used +=
            (size_t)snprintf(joined + used, sizeof joined - used, "%s%s", used ? "," : "", text_of(entry));
        if (used >= sizeof joined)
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s: a list has fewer than %d bytes; use wildcards",
                           setting->key, MAX_LIST_BYTES);
    }
    return fv_setting_set_by_key(f->config, setting, joined, err);
}

static fovea_status apply_pair(yaml_file *f, const yaml_node_t *mapping, const yaml_node_pair_t *pair,
                               fovea_error *err)
{
    const yaml_node_t *key = node_at(f, pair->key), *value = node_at(f, pair->value);
    if (!is_text(key))
        return fv_fail(err, FOVEA_BAD_REQUEST, "a key must be plain text");
    if (is_merge(key) || !strncasecmp(text_of(key), "x-", 2))
        return FOVEA_OK;
    if (value->type == YAML_MAPPING_NODE)
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "\"%.80s\" opens a section, but settings are plain `key: value` lines; a key that only "
            "holds anchors starts with x-",
            text_of(key));

    const fv_setting *setting;
    FV_TRY(fv_setting_require(text_of(key), key->data.scalar.length, &setting, err));
    FV_TRY(refuse_repeat(f, mapping, pair, setting, err));
    if (setting->kind == FV_SETTING_LIST && value->type == YAML_SEQUENCE_NODE)
        return apply_list(f, setting, value, err);
    if (!is_text(value))
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: expected one value, not %s", setting->key,
                       value->type == YAML_SEQUENCE_NODE ? "a list" : "text with a NUL in it");
    return fv_setting_set_by_key(f->config, setting, is_null(value) ? NULL : text_of(value), err);
}

/* Applies a mapping, or a list of them. What is applied last wins: a mapping's own keys over those that it
 * merges, and a list's earlier entries over its later ones. */
static fovea_status apply(yaml_file *f, const yaml_node_t *node) /* NOLINT(misc-no-recursion): MAX_MERGES */
{
    if (f->merges++ > MAX_MERGES)
        return fail_at(f, node->start_mark, "too many merges (<<), or one that includes itself");
    if (node->type == YAML_SEQUENCE_NODE) {
        for (const int *item = node->data.sequence.items.top; item > node->data.sequence.items.start;)
            FV_TRY(apply(f, node_at(f, *--item)));
        return FOVEA_OK;
    }
    if (node->type != YAML_MAPPING_NODE)
        return fail_at(f, node->start_mark, "a merge (<<) takes the alias of a mapping");

    const yaml_node_pair_t *first = node->data.mapping.pairs.start, *end = node->data.mapping.pairs.top;
    for (const yaml_node_pair_t *pair = first; pair < end; pair++) {
        if (is_merge(node_at(f, pair->key)))
            FV_TRY(apply(f, node_at(f, pair->value)));
    }
    for (const yaml_node_pair_t *pair = first; pair < end; pair++) {
        fovea_error why;
        if (apply_pair(f, node, pair, &why) != FOVEA_OK)
            return fail_at(f, node_at(f, pair->key)->start_mark, why.message);
    }
    return FOVEA_OK;
}

static fovea_status apply_documents(yaml_file *f, yaml_parser_t *parser)
{
    fovea_status status = FOVEA_OK;
    for (bool more = true; more && status == FOVEA_OK;) {
        if (!yaml_parser_load(parser, &f->document))
            return explain(f, parser);
        const yaml_node_t *root = yaml_document_get_root_node(&f->document);
        more = root != NULL;
        if (root && root->type == YAML_MAPPING_NODE)
            status = apply(f, root);
        else if (root && !is_null(root))
            status =
                fail_at(f, root->start_mark, "expected `key: value` lines, with a space after the colon");
        yaml_document_delete(&f->document);
    }
    return status;
}

static fovea_status parse(yaml_file *f, fovea_status (*pass)(yaml_file *, yaml_parser_t *))
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return fv_fail_memory(f->err);
    yaml_parser_set_input_string(&parser, f->text, f->bytes);
    const fovea_status status = pass(f, &parser);
    yaml_parser_delete(&parser);
    return status;
}

fovea_status fv_config_read_file(fv_config *config, const char *path, fovea_error *err)
{
    yaml_file f = {.path = path, .text = malloc(MAX_FILE_BYTES + 1), .config = config, .err = err};
    fovea_status status = f.text ? read_bytes(&f) : fv_fail_memory(err);
    if (status == FOVEA_OK)
        status = parse(&f, check_events);
    if (status == FOVEA_OK)
        status = parse(&f, apply_documents);
    free(f.text);
    return status;
}
