#include "pipeline/media/ffmpeg/orientation.h"

#include <libavcodec/avcodec.h>
#include <stdlib.h>

static const int32_t *display_matrix(const AVStream *stream)
{
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *side = av_packet_side_data_get(
        stream->codecpar->coded_side_data, stream->codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    return side ? (const int32_t *)side->data : NULL;
#else
    return (const int32_t *)av_stream_get_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, NULL);
#endif
}

int fv_stream_orientation(const AVStream *stream)
{
    /* It shows the stored (x, y) at (m[0] x + m[3] y, m[1] x + m[4] y). */
    const int32_t *m = display_matrix(stream);
    if (!m)
        return 1;
    if (llabs(m[1]) > llabs(m[0]))
        return m[1] > 0 ? (m[3] > 0 ? 5 : 6) : (m[3] < 0 ? 7 : 8);
    return m[0] >= 0 ? (m[4] >= 0 ? 1 : 4) : (m[4] >= 0 ? 2 : 3);
}
