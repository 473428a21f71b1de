/* Calls libfovea_client. Usage: client ENDPOINT, of a server with a Qwen tower. */
#include <fovea/client.h>

#include "support.h"

enum { ITEMS = 4, FILES = 3 + FRAMES };

/* An RGB picture, a damaged file, a padded NV12 picture and a clip. */
static void fill_query(fovea_query *query, fovea_query_item *items)
{
    fovea_file *files = NEW(fovea_file, FILES);
    const size_t bytes[3] = {(size_t)WIDTH * HEIGHT * 3, 100, PADDED_WIDTH * HEIGHT * 3 / 2};
    for (int i = 0; i < FILES; i++) {
        files[i].data = pixels(i % FRAMES);
        files[i].bytes = i < 3 ? bytes[i] : (size_t)WIDTH * HEIGHT;
    }
    const char *const types[ITEMS] = {"raw", "auto", "raw", "frames"};
    const char *const formats[ITEMS] = {"rgb", NULL, "nv12", "gray"};
    for (int i = 0; i < ITEMS; i++) {
        items[i].type = types[i];
        items[i].format = formats[i];
        items[i].width = formats[i] ? WIDTH : 0;
        items[i].height = formats[i] ? HEIGHT : 0;
    }
    items[2].stride = PADDED_WIDTH;
    items[2].matrix = "bt709";
    items[2].range = "full";
    items[3].count = FRAMES;
    items[3].timestamps = frame_times;

    query->files = files;
    query->file_count = FILES;
    query->items = items;
    query->item_count = ITEMS;
    query->output = "tokens";
    query->dtype = "f32";
    query->normalize = true;
    query->min_pixels = 6000;
    query->max_pixels = 20000;
    query->total_pixels = 100000;
    query->priority = 2;
    query->stream = "camera";
    query->tag = UINT64_C(0x1122334455667788);
}

static void show_array(const fovea_array *array)
{
    SHOW(array->item);
    SHOW_TEXT(fovea_status_name(array->error.status));
    if (array->error.status != FOVEA_OK)
        return;
    printf("%s rank %d shape %lld %lld grid %d %d %d frames %d\n", array->dtype, array->rank,
           (long long)array->shape[0], (long long)array->shape[1], array->grid_thw[0], array->grid_thw[1],
           array->grid_thw[2], array->frame_count);
    if (array->timestamps)
        SHOW_REAL(array->timestamps[array->grid_thw[0] - 1]);
    if (!array->data)
        return;
    const size_t count = (size_t)(array->shape[0] * array->shape[1]);
    float *values = NEW(float, count);
    SHOW(array->bytes / fovea_row_bytes(array->dtype, array->shape[1]));
    fovea_rows_to_floats(values, array->data, array->dtype, array->shape[0], array->shape[1]);
    show_floats("data", values, count);
}

static void show_and_free(fovea_reply *reply)
{
    SHOW(reply->tag);
    SHOW(reply->error.status);
    SHOW_TEXT(reply->fingerprint);
    SHOW(reply->attempts > 0);
    SHOW(reply->shared);
    SHOW(reply->malformed);
    for (size_t i = 0; i < reply->count; i++)
        show_array(&reply->items[i]);
    fovea_reply_free(reply);
}

static void embed(fovea_client *client)
{
    fovea_query *query = NEW(fovea_query, 1);
    fill_query(query, NEW(fovea_query_item, ITEMS));
    fovea_reply *reply;
    must(fovea_client_embed(client, query, &reply, &err));
    show_and_free(reply);
}

static void send_and_receive(fovea_client *client)
{
    fovea_query *query = NEW(fovea_query, 1);
    fill_query(query, NEW(fovea_query_item, ITEMS));
    query->plan = true;
    must(fovea_client_send(client, query, &err));
    SHOW(fovea_client_pending(client));
    show_and_free(fovea_client_receive(client, -1));
}

int main(int argc, char **argv)
{
    fovea_client_options *options = NEW(fovea_client_options, 1);
    options->endpoints = (const char *const *)argv + 1;
    options->endpoint_count = (size_t)argc - 1;
    options->connect_timeout_ms = 60000;
    options->no_shared_memory = true;
    DIRTY_PADDING_AFTER(options->no_shared_memory);
    fovea_client *client;
    must(fovea_client_open(options, &client, &err));

    const fovea_server_info *info = fovea_client_info(client);
    SHOW_TEXT(info->family);
    SHOW_TEXT(info->fingerprint);
    SHOW(info->dim);
    SHOW(info->merge);
    SHOW(info->max_items);
    SHOW(info->max_pixels);
    embed(client);
    send_and_receive(client);
    fovea_client_close(client);
    return 0;
}
