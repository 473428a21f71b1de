#include "clients/cli/search/sheet.h"

#include <stdlib.h>
#include <string.h>

#include <sodium.h>

#include "base/cores.h"
#include "base/parallel.h"
#include "clients/cli/output/print.h"
#include "clients/cli/output/template.h"
#include "clients/cli/request/embedder.h"
#include "clients/cli/search/hits.h"
#include "clients/cli/store/header.h"
#include "clients/cli/store/path.h"
#include "pipeline/media/thumbnail.h"

enum { SIDE = 360, MOST_THREADS = 4 }; /* each thread holds a whole file */

static const unsigned char page[] = {
#include "sheet.html.inc" /* the build writes the bytes of sheet.html there */
    0};

typedef struct figure {
    char *path;
    double seconds; /* negative if there is no time */
    json_t *values; /* what the page says of it; the page's values own it */
} figure;

static fovea_status make_thumbnail(const figure *self, fv_thumbnail *thumbnail, size_t *bytes,
                                   fovea_error *err)
{
    fovea_file file;
    FV_TRY(fv_file_read(self->path, FV_EMBEDDER_MAX_BYTES, &file, err));
    *bytes = file.bytes;
    const fovea_status status = fv_thumbnail_make(file.data, file.bytes, self->seconds, SIDE, thumbnail, err);
    free((void *)file.data);
    return status;
}

static json_t *base64_json(const fv_thumbnail *thumbnail)
{
    const size_t room = sodium_base64_encoded_len(thumbnail->bytes, sodium_base64_VARIANT_ORIGINAL);
    char *text = malloc(room);
    json_t *string = json_string(text ? sodium_bin2base64(text, room, thumbnail->jpeg, thumbnail->bytes,
                                                          sodium_base64_VARIANT_ORIGINAL)
                                      : NULL);
    free(text);
    return string;
}

static json_t *picture_json(const figure *self)
{
    fv_thumbnail thumbnail;
    size_t bytes;
    fovea_error problem;
    if (make_thumbnail(self, &thumbnail, &bytes, &problem) != FOVEA_OK)
        return json_pack("{ss}", "problem", problem.message);
    json_t *values = json_pack("{so si si so}", "jpeg", base64_json(&thumbnail), "width",
                               thumbnail.source_width, "height", thumbnail.source_height, "size",
                               bytes < 1000000 ? json_sprintf("%zu kB", FV_DIV_UP(bytes, 1000))
                                               : json_sprintf("%.1f MB", (double)bytes / 1e6));
    free(thumbnail.jpeg);
    return values;
}

static fovea_status fill_figure(void *figures, int index, fovea_error *err)
{
    const figure *self = (figure *)figures + index;
    if (!self->path)
        return fv_fail_memory(err);
    char *path = (char *)fv_short_path(self->path), clock[FV_CLOCK_TEXT_SIZE];
    json_t *picture = picture_json(self);
    char *slash = strrchr(path, '/');
    json_t *name = fv_json_text(slash ? slash + 1 : path);
    *(slash ? slash : path) = '\0';
    const bool failed =
        json_object_update_new(self->values, picture) |
        json_object_update_new(self->values,
                               json_pack("{so so ss*}", "name", name, "folder", fv_json_text(path), "time",
                                         self->seconds < 0 ? NULL : fv_clock_text(self->seconds, clock)));
    return failed ? fv_fail_memory(err) : FOVEA_OK;
}

/* Appends a card, with a figure for each file of the hit. Returns the end of the figures. */
static figure *add_card(json_t *cards, const json_t *hit, figure *figures)
{
    json_t *files = json_array();
    for (const fv_hit_side *side = fv_hit_sides; side < fv_hit_sides + 2 && json_object_get(hit, side->path);
         side++) {
        json_array_append_new(files, json_object());
        *figures++ = (figure){fv_json_get_path(hit, side->path),
                              json_object_get(hit, side->time) ? fv_json_number(hit, side->time) : -1,
                              json_array_get(files, (size_t)(side - fv_hit_sides))};
    }
    json_array_append_new(cards, json_pack("{sO* so sb}", "score", json_object_get(hit, "score"), "files",
                                           files, "is_query", !json_object_get(hit, "score")));
    return figures;
}

fovea_status fv_sheet_write(FILE *out, const fv_view *view, const fv_search_query *query, const json_t *hits,
                            int threads, fovea_error *err)
{
    figure *figures = calloc(2 * json_array_size(hits) + 1, sizeof *figures), *end = figures;
    json_t *cards = json_array();
    json_t *values = json_pack(
        "{so so* so* sb so ss sI}", "cards", cards, "like", query->like ? fv_json_text(query->like) : NULL,
        "text", query->text ? fv_json_text(query->text) : NULL, "pairs", !query->like && !query->text,
        "index", fv_json_text(view->folder), "model", fv_header_text(view->header, "model"), "count",
        (json_int_t)json_array_size(hits));
    fovea_status status = figures && values ? FOVEA_OK : fv_fail_memory(err);
    if (status == FOVEA_OK && query->like) {
        json_t *asked = query->seconds < 0 ? json_object() : json_pack("{sf}", "time", query->seconds);
        fv_json_set_path(asked, "path", query->like);
        end = add_card(cards, asked, end);
        json_decref(asked);
    }
    for (size_t i = 0; status == FOVEA_OK && i < json_array_size(hits); i++)
        end = add_card(cards, json_array_get(hits, i), end);
    threads = threads ? threads : fv_usable_cores();
    if (status == FOVEA_OK)
        status =
            fv_parallel_try(FV_MIN(threads, MOST_THREADS), (int)(end - figures), fill_figure, figures, err);
    if (status == FOVEA_OK)
        fv_template_write(out, (const char *)page, values);
    while (end > figures)
        free((--end)->path);
    free(figures);
    json_decref(values);
    return status;
}
