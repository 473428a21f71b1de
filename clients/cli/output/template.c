#include "clients/cli/output/template.h"

#include <assert.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct scope {
    const json_t *value;
    const struct scope *outer;
} scope;

static const json_t *child(const json_t *parent, const char *name)
{
    return json_is_array(parent) ? json_array_get(parent, strtoul(name, NULL, 10))
                                 : json_object_get(parent, name);
}

/* Null if there is no such value. Cuts `path` at its dots. */
static const json_t *look_up(const scope *within, char *path)
{
    const char *first = strsep(&path, ".");
    const json_t *value = NULL;
    for (; within && !value; within = within->outer)
        value = json_object_get(within->value, first);
    while (path)
        value = child(value, strsep(&path, "."));
    return value;
}

static bool is_true(const json_t *value)
{
    if (json_is_array(value))
        return json_array_size(value) > 0;
    if (json_is_number(value))
        return json_number_value(value) != 0;
    return value && !json_is_null(value) && !json_is_false(value);
}

static void write_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

/* `conversion` may be null. */
static void write_value(FILE *out, const json_t *value, const char *conversion)
{
    const double number = json_number_value(value);
    if (!json_is_number(value)) {
        write_escaped(out, json_is_string(value) ? json_string_value(value) : "-");
    } else if (conversion) {
        char *style;
        const int precision = (int)strtol(conversion + 1, &style, 10);
        assert(*conversion == '.' && (*style == 'f' || *style == 'g'));
        fprintf(out, *style == 'g' ? "%.*g" : "%.*f", precision, number);
    } else {
        fprintf(out, "%.*f", json_is_integer(value) || number >= 1000 ? 0 : number >= 100 ? 1 : 2, number);
    }
}

static const char *find(const char *text, const char *end, const char *wanted)
{
    const char *found = memmem(text, (size_t)(end - text), wanted, strlen(wanted));
    assert(found);
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the template's sections do */
static void render(FILE *out, const char *text, const char *end, const scope *within)
{
    for (const char *open; (open = memmem(text, (size_t)(end - text), "{{", 2));) {
        fwrite(text, 1, (size_t)(open - text), out);
        const char *close = find(open, end, "}}");
        text = close + 2;
        char tag[64], *rest = tag;
        snprintf(tag, sizeof tag, "%.*s", (int)(close - open - 2), open + 2);

        if (*tag == '#' || *tag == '^') {
            char end_tag[sizeof tag + 4];
            snprintf(end_tag, sizeof end_tag, "{{/%s}}", tag + 1);
            const char *body_end = find(text, end, end_tag);
            const json_t *value = look_up(within, tag + 1);
            if (*tag == '#' && json_is_array(value)) {
                for (size_t i = 0; i < json_array_size(value); i++)
                    render(out, text, body_end, &(scope){json_array_get(value, i), within});
            } else if (is_true(value) == (*tag == '#')) {
                render(out, text, body_end, &(scope){value, within});
            }
            text = body_end + strlen(end_tag);
        } else if (*tag != '!') {
            const json_t *value = look_up(within, strsep(&rest, " "));
            write_value(out, value, rest);
        }
    }
    fwrite(text, 1, (size_t)(end - text), out);
}

void fv_template_write(FILE *out, const char *template, const json_t *values)
{
    render(out, template, template + strlen(template), &(scope){values, NULL});
}
