#include "pipeline/media/ffmpeg/codecs.h"

static const fv_codec_traits codecs[] = {
    {AV_CODEC_ID_H264, 20, FV_ORDER_BY_COUNT},     {AV_CODEC_ID_HEVC, 20, FV_ORDER_BY_COUNT},
    {AV_CODEC_ID_VP6F, 6, FV_ORDER_AS_CODED},      {AV_CODEC_ID_VP8, 6, FV_ORDER_AS_CODED},
    {AV_CODEC_ID_VP9, 12, FV_ORDER_AS_CODED},      {AV_CODEC_ID_AV1, 14, FV_ORDER_AS_CODED},
    {AV_CODEC_ID_MPEG1VIDEO, 6, FV_ORDER_BY_TYPE}, {AV_CODEC_ID_MPEG2VIDEO, 6, FV_ORDER_BY_TYPE},
    {AV_CODEC_ID_MPEG4, 6, FV_ORDER_BY_DECODING},  {AV_CODEC_ID_MSMPEG4V1, 6, FV_ORDER_AS_CODED},
    {AV_CODEC_ID_MSMPEG4V2, 6, FV_ORDER_AS_CODED}, {AV_CODEC_ID_MSMPEG4V3, 6, FV_ORDER_AS_CODED},
    {AV_CODEC_ID_WMV1, 6, FV_ORDER_AS_CODED},      {AV_CODEC_ID_WMV2, 6, FV_ORDER_AS_CODED},
    {AV_CODEC_ID_WMV3, 8, FV_ORDER_BY_DECODING},   {AV_CODEC_ID_VC1, 8, FV_ORDER_BY_DECODING},
    {AV_CODEC_ID_H263, 6, FV_ORDER_AS_CODED},      {AV_CODEC_ID_FLV1, 6, FV_ORDER_AS_CODED},
    {AV_CODEC_ID_PRORES, 4, FV_ORDER_AS_CODED},    {AV_CODEC_ID_MJPEG, 4, FV_ORDER_AS_CODED},
    {AV_CODEC_ID_GIF, 4, FV_ORDER_AS_CODED},
};

fovea_status fv_find_codec(const AVCodecParameters *p, const fv_codec_traits **traits,
                           const AVCodec **decoder, fovea_error *err)
{
    *traits = NULL;
    for (size_t i = 0; i < FV_COUNT(codecs); i++)
        if (codecs[i].id == p->codec_id)
            *traits = &codecs[i];
    if (!*traits)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "video codec %s is not supported, only H.263, H.264, HEVC, VP6, VP8, VP9, AV1, MJPEG, "
                       "MPEG-1, MPEG-2, MPEG-4, MS-MPEG4, WMV, VC-1 and ProRes",
                       p->codec_id ? avcodec_get_name(p->codec_id) : av_fourcc2str(p->codec_tag));
    if (!(*decoder = avcodec_find_decoder(p->codec_id)))
        return fv_fail(err, FOVEA_UNSUPPORTED, "this build of FFmpeg cannot decode %s",
                       avcodec_get_name(p->codec_id));
    return FOVEA_OK;
}
