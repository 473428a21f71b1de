#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/module.h"
#include "pipeline/hub/http.h"

struct fv_http_client {
    CURL *curl;
    fv_http_settings settings;
    fv_http_exchange *current;
    char reason[CURL_ERROR_SIZE];
};

static size_t on_header(char *data, size_t size, size_t count, void *user)
{
    const fv_http_exchange *exchange = ((fv_http_client *)user)->current;
    const size_t bytes = size * count;
    char line[512]; /* longer headers are of no interest */
    if (bytes >= sizeof line)
        return bytes;
    memcpy(line, data, bytes);
    line[bytes] = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    char *colon = strchr(line, ':');
    if (colon) {
        *colon = '\0';
        exchange->header(exchange->user, line, colon + 1 + strspn(colon + 1, " \t"));
    }
    return bytes;
}

static size_t on_body(char *data, size_t size, size_t count, void *user)
{
    const fv_http_client *http = user;
    const fv_http_exchange *exchange = http->current;
    long status = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
    const bool wanted = exchange->body && (status == 200 || status == 206);
    return !wanted || exchange->body(exchange->user, status, data, size * count) ? size * count : 0;
}

static void http_close(fv_http_client *http)
{
    if (!http)
        return;
    curl_easy_cleanup(http->curl);
    free(http);
}

static fv_http_client *http_open(const fv_http_settings *settings, fovea_error *err)
{
    fv_http_client *http = calloc(1, sizeof *http);
    if (!http || !(http->curl = curl_easy_init())) {
        free(http);
        fv_error_set(err, FOVEA_INTERNAL, "libcurl did not start");
        return NULL;
    }
    http->settings = *settings;
    CURL *curl = http->curl;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "fovea/" FOVEA_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->reason);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, http);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, http);
    if (settings->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, settings->ca_file);
    }
    if (settings->ca_folder) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, settings->ca_folder);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, settings->ca_folder);
    }
    return http;
}

static struct curl_slist *request_headers(const char *token)
{
    /* Sizes and ranges must count the file's own bytes. */
    struct curl_slist *headers = curl_slist_append(NULL, "Accept-Encoding: identity");
    if (!headers || !token)
        return headers;
    char *line;
    const bool printed = asprintf(&line, "Authorization: Bearer %s", token) >= 0;
    struct curl_slist *both = printed ? curl_slist_append(headers, line) : NULL;
    if (printed)
        free(line);
    if (!both)
        curl_slist_free_all(headers);
    return both;
}

/* libcurl reads the proxy variables by itself, all but HTTP_PROXY, which huggingface_hub honours. */
static const char *proxy_for(const char *url)
{
    const char *proxy = getenv("HTTP_PROXY");
    return proxy && *proxy && !getenv("http_proxy") && !strncmp(url, "http:", 5) ? proxy : NULL;
}

static fovea_status blame(CURLcode code)
{
    static const CURLcode of_network[] = {
        CURLE_COULDNT_RESOLVE_PROXY,
        CURLE_COULDNT_RESOLVE_HOST,
        CURLE_COULDNT_CONNECT,
        CURLE_SSL_CONNECT_ERROR,
        CURLE_OPERATION_TIMEDOUT,
        CURLE_SEND_ERROR,
        CURLE_RECV_ERROR,
        CURLE_GOT_NOTHING,
        CURLE_PARTIAL_FILE,
        CURLE_HTTP2,
        CURLE_HTTP2_STREAM,
    };
    for (size_t i = 0; i < FV_COUNT(of_network); i++)
        if (code == of_network[i])
            return FOVEA_BUSY;
    return FOVEA_INTERNAL;
}

static fovea_status http_exchange(fv_http_client *http, fv_http_exchange *exchange, fovea_error *err)
{
    struct curl_slist *headers = request_headers(exchange->token);
    if (!headers)
        return fv_fail_memory(err);

    CURL *curl = http->curl;
    http->current = exchange;
    const long timeout_s = exchange->body ? http->settings.get_timeout_s : http->settings.head_timeout_s;
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, timeout_s);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, timeout_s);
    curl_easy_setopt(curl, CURLOPT_URL, exchange->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, exchange->body ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_RANGE, exchange->range);
    curl_easy_setopt(curl, CURLOPT_PROXY, proxy_for(exchange->url));
    const CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    if (code != CURLE_OK)
        return fv_fail(err, blame(code), "%s", *http->reason ? http->reason : curl_easy_strerror(code));

    char *redirect = NULL;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
    exchange->redirect = redirect;
    return FOVEA_OK;
}

static const fv_http_ops ops = {http_open, http_close, http_exchange};
FV_MODULE(FV_HTTP_VERSION, &ops);
