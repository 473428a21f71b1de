#include "pipeline/hub/conversion.h"

#include <string.h>

static const char BOT[] = "SFconvertbot", TITLE[] = "Adding `safetensors` variant of this model";

enum { MAX_PAGES = 100 };

static bool says(const json_t *object, const char *key, const char *expected)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text && !strcmp(text, expected);
}

/* Anyone can open a pull request with this title and weights of their own, so the author matters. */
static bool is_conversion(const json_t *discussion)
{
    return says(json_object_get(discussion, "author"), "name", BOT) && says(discussion, "title", TITLE) &&
           says(discussion, "status", "open") && json_is_true(json_object_get(discussion, "isPullRequest"));
}

/* The hub lists a pull request's commits from the newest. Leaves `converted` alone unless it fits. */
static fovea_status examine(fv_remote *remote, const json_t *discussion, const char *commit,
                            char converted[FV_COMMIT_SIZE], fovea_error *err)
{
    const long long number = json_integer_value(json_object_get(discussion, "num"));
    json_t *commits;
    FV_TRY(fv_remote_query(remote, fv_path_of("commits/refs%%2Fpr%%2F%lld", number).text, &commits, err));
    const char *newest = json_string_value(json_object_get(json_array_get(commits, 0), "id"));
    if (newest && fv_is_hex(newest, FV_COMMIT_SIZE - 1) && says(json_array_get(commits, 1), "id", commit))
        memcpy(converted, newest, FV_COMMIT_SIZE);
    json_decref(commits);
    return FOVEA_OK;
}

fovea_status fv_find_conversion(fv_remote *remote, const char *commit, char converted[FV_COMMIT_SIZE],
                                fovea_error *err)
{
    converted[0] = '\0';
    fovea_status status = FOVEA_OK;
    bool more = true;
    for (size_t page = 0, seen = 0; page < MAX_PAGES && more && !converted[0] && status == FOVEA_OK; page++) {
        const fv_path query =
            fv_path_of("discussions?type=pull_request&status=open&author=%s&p=%zu", BOT, page);
        json_t *answer;
        FV_TRY(fv_remote_query(remote, query.text, &answer, err));
        const json_t *listed = json_object_get(answer, "discussions");
        for (size_t i = 0; i < json_array_size(listed) && !converted[0] && status == FOVEA_OK; i++)
            if (is_conversion(json_array_get(listed, i)))
                status = examine(remote, json_array_get(listed, i), commit, converted, err);
        seen += json_array_size(listed);
        more = json_array_size(listed) &&
               (json_int_t)seen < json_integer_value(json_object_get(answer, "count"));
        json_decref(answer);
    }
    if (status == FOVEA_OK && !converted[0])
        return fv_fail(err, FOVEA_UNSUPPORTED, "the hub has none for commit %.12s", commit);
    return status;
}
