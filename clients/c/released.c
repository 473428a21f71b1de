/* The entry points of release 0.1.0, for programs that were built against its header. See base/abi.h. */
#include <fovea/client.h>

#include "base/abi.h"

enum { OPTIONS_SIZE = 96, QUERY_SIZE = 136, ITEM_SIZE = 104 };

/* These grow at their ends, so their last released members never move. */
_Static_assert(offsetof(fovea_client_options, no_shared_memory) == 89 &&
                   offsetof(fovea_client_options, reserved) == 90 &&
                   FV_SIZE_THROUGH(fovea_client_options, reserved) == OPTIONS_SIZE,
               "new members of fovea_client_options go after `reserved`");
_Static_assert(FV_SIZE_THROUGH(fovea_query, tag) == QUERY_SIZE, "new members of fovea_query go after `tag`");
_Static_assert(FV_SIZE_THROUGH(fovea_query_item, range) == ITEM_SIZE,
               "new members of fovea_query_item go after `range`");
_Static_assert(offsetof(fovea_reply, malformed) == 625, "new members of fovea_reply go after `malformed`");
_Static_assert(offsetof(fovea_server_info, max_pixels) == 72,
               "new members of fovea_server_info go after `max_pixels`");

/* Programs index arrays of these. */
_Static_assert(sizeof(fovea_file) == 16 && offsetof(fovea_file, bytes) == 8, "fovea_file is frozen");
_Static_assert(sizeof(fovea_array) == 632 && offsetof(fovea_array, data) == 576 &&
                   offsetof(fovea_array, second_per_grid_ts) == 624,
               "fovea_array is frozen: give a new result an accessor");

FOVEA_API fovea_status fv_released_client_open(const fovea_client_options *options, fovea_client **client,
                                               fovea_error *err) FV_RELEASED_SYMBOL(fovea_client_open);
FOVEA_API fovea_status fv_released_client_send(fovea_client *client, const fovea_query *query,
                                               fovea_error *err) FV_RELEASED_SYMBOL(fovea_client_send);
FOVEA_API fovea_status fv_released_client_embed(fovea_client *client, const fovea_query *query,
                                                fovea_reply **reply, fovea_error *err)
    FV_RELEASED_SYMBOL(fovea_client_embed);

fovea_status fv_released_client_open(const fovea_client_options *options, fovea_client **client,
                                     fovea_error *err)
{
    return fovea_client_open_sized(options, OPTIONS_SIZE, client, err);
}

fovea_status fv_released_client_send(fovea_client *client, const fovea_query *query, fovea_error *err)
{
    return fovea_client_send_sized(client, query, QUERY_SIZE, ITEM_SIZE, err);
}

fovea_status fv_released_client_embed(fovea_client *client, const fovea_query *query, fovea_reply **reply,
                                      fovea_error *err)
{
    return fovea_client_embed_sized(client, query, QUERY_SIZE, ITEM_SIZE, reply, err);
}
