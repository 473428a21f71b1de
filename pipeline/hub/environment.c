#include "pipeline/hub/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { DEFAULT_TIMEOUT_S = 30, MAX_TIMEOUT_S = 86400 };

static bool is_on(const char *name)
{
    static const char *const yes[] = {"1", "on", "yes", "true"};
    const char *value = fv_variable(name);
    for (size_t i = 0; value && i < FV_COUNT(yes); i++)
        if (!strcasecmp(value, yes[i]))
            return true;
    return false;
}

/* An older name counts only if the newer is not set. */
static const char *name_in_use(const char *newer, const char *older)
{
    return fv_variable(newer) ? newer : older;
}

const char *fv_offline_variable(void)
{
    const char *name = name_in_use("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
    return is_on(name) ? name : NULL;
}

bool fv_progress_is_disabled(void)
{
    return is_on("HF_HUB_DISABLE_PROGRESS_BARS");
}

bool fv_is_web_url(const char *url)
{
    return !strncmp(url, "https://", 8) || !strncmp(url, "http://", 7);
}

static fovea_status read_endpoint(fv_hub_access *access, fovea_error *err)
{
    const char *endpoint = fv_variable("HF_ENDPOINT");
    if (!endpoint)
        endpoint = "https://huggingface.co";
    size_t length = strlen(endpoint);
    while (length && endpoint[length - 1] == '/')
        length--;
    snprintf(access->endpoint, sizeof access->endpoint, "%.*s", (int)length, endpoint);
    if (length >= sizeof access->endpoint || !fv_is_web_url(access->endpoint))
        return fv_fail(err, FOVEA_BAD_REQUEST, "HF_ENDPOINT is \"%.200s\": expected an http or https address",
                       endpoint);
    return FOVEA_OK;
}

static fovea_status read_token(fv_hub_access *access, const char *file, fovea_error *err)
{
    const char *name = name_in_use("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"), *token = fv_variable(name);
    if (token) {
        size_t length = strlen(token);
        while (length && strchr(" \r\n", token[length - 1]))
            length--;
        snprintf(access->token, sizeof access->token, "%.*s", (int)length, token);
    } else if (!fv_read_line(file, access->token, sizeof access->token)) {
        access->token[0] = '\0';
    }
    for (const unsigned char *c = (const unsigned char *)access->token; *c; c++)
        if (*c <= ' ' || *c > '~')
            return fv_fail(err, FOVEA_BAD_REQUEST, "the hub token in %s has a space or a control character",
                           token ? name : "the token file");
    return FOVEA_OK;
}

static long read_timeout(const char *name)
{
    const char *text = fv_variable(name);
    const long seconds = text ? strtol(text, NULL, 10) : 0;
    return seconds > 0 ? FV_MIN(seconds, MAX_TIMEOUT_S) : DEFAULT_TIMEOUT_S;
}

static fv_http_settings read_http_settings(void)
{
    static const char *const bundles[] = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    fv_http_settings settings = {.ca_folder = fv_variable("SSL_CERT_DIR"),
                                 .head_timeout_s = read_timeout("HF_HUB_ETAG_TIMEOUT"),
                                 .get_timeout_s = read_timeout("HF_HUB_DOWNLOAD_TIMEOUT")};
    for (size_t i = 0; i < FV_COUNT(bundles) && !settings.ca_file; i++)
        settings.ca_file = fv_variable(bundles[i]);
    struct stat bundle;
    if (settings.ca_file && stat(settings.ca_file, &bundle) == 0 && S_ISDIR(bundle.st_mode)) {
        settings.ca_folder = settings.ca_file;
        settings.ca_file = NULL;
    }
    return settings;
}

fovea_status fv_read_hub_access(const fv_repository *repository, fv_hub_access *access, fovea_error *err)
{
    *access = (fv_hub_access){.token_withheld = is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"),
                              .http = read_http_settings()};
    FV_TRY(read_endpoint(access, err));
    return access->token_withheld ? FOVEA_OK : read_token(access, repository->token_file.text, err);
}
