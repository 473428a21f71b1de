#include "clients/cli/search/hits.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clients/cli/output/print.h"
#include "clients/cli/store/path.h"

const fv_hit_side fv_hit_sides[2] = {{"path", "time"}, {"other", "other_time"}};

static bool describe(fv_view *view, fv_row_owner owner, const fv_hit_side *side, json_t *hit)
{
    if (!fv_lines_go_to(&view->lines, owner.line))
        return false;
    const fv_record *record = &view->lines.record;
    fv_path_buffer path;
    json_t *details = fv_record_details(record);
    const json_t *times = json_object_get(details, "timestamps");
    /* A model that pools a whole video into one row has no best frame. */
    json_t *time =
        json_array_size(times) == (size_t)record->rows ? json_array_get(times, (size_t)owner.row) : NULL;
    const bool done = details &&
                      fv_json_set_path(hit, side->path, fv_path_join(&path, view->directory, record->path)) &&
                      (!json_is_number(time) || !json_object_set(hit, side->time, time));
    json_decref(details);
    return done;
}

json_t *fv_hit_json(fv_view *view, const fv_hit *hit)
{
    json_t *object = json_pack("{sf}", "score", round(hit->score * 1e7) / 1e7);
    if (describe(view, hit->at, &fv_hit_sides[0], object) &&
        (!hit->other.line || describe(view, hit->other, &fv_hit_sides[1], object)))
        return object;
    json_decref(object);
    return NULL;
}

const char *fv_clock_text(double seconds, char text[FV_CLOCK_TEXT_SIZE])
{
    const int tenths = (int)lround(FV_CLAMP(seconds, 0, 1e8) * 10), minutes = tenths / 600;
    if (minutes < 60)
        snprintf(text, FV_CLOCK_TEXT_SIZE, "%d:%04.1f", minutes, tenths % 600 / 10.0);
    else
        snprintf(text, FV_CLOCK_TEXT_SIZE, "%d:%02d:%04.1f", minutes / 60, minutes % 60, tenths % 600 / 10.0);
    return text;
}

const char *fv_short_path(const char *path)
{
    char cwd[PATH_MAX];
    const size_t length = getcwd(cwd, sizeof cwd) ? strlen(cwd) : 0;
    return length && !strncmp(path, cwd, length) && path[length] == '/' ? path + length + 1 : path;
}

void fv_hit_print(const json_t *hit)
{
    printf("%6.3f", fv_json_number(hit, "score"));
    for (const fv_hit_side *side = fv_hit_sides; side < fv_hit_sides + 2 && json_object_get(hit, side->path);
         side++) {
        fv_path_buffer shown;
        snprintf(shown.text, sizeof shown.text, "%s",
                 fv_short_path(json_string_value(json_object_get(hit, side->path))));
        fv_sanitize_text(shown.text);
        printf("  %s", shown.text);
        char clock[FV_CLOCK_TEXT_SIZE];
        if (json_object_get(hit, side->time))
            printf(" at %s", fv_clock_text(fv_json_number(hit, side->time), clock));
    }
    putchar('\n');
}
