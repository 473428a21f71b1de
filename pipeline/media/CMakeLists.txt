pkg_check_modules(JPEG_PNG REQUIRED IMPORTED_TARGET libjpeg libpng zlib)

add_library(fovea_media STATIC
    bmp.c
    container.c
    exif.c
    gif.c
    jpeg.c
    jpeg_markers.c
    jpeg_reduced.c
    jpeg_scan.c
    kind.c
    modules.c
    picture.c
    png.c
    png_chunks.c
    raw.c
    sampling.c
    signature.c
    thumbnail.c
    unsupported.c
    video.c
)
target_link_libraries(fovea_media PUBLIC fovea_base PRIVATE PkgConfig::JPEG_PNG)

# Each module is built where its libraries are found, unless -DFOVEA_WITH_<NAME>=OFF.
function(fovea_media_module name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "NEEDS;SOURCES")
    string(TOUPPER ${name} NAME)
    option(FOVEA_WITH_${NAME} "Build the ${name} module if its libraries are found" ON)
    if(NOT FOVEA_WITH_${NAME})
        fovea_leave_out(${name} "FOVEA_WITH_${NAME} is off")
        return()
    endif()
    pkg_check_modules(MEDIA_${NAME} QUIET IMPORTED_TARGET ${ARG_NEEDS})
    if(NOT MEDIA_${NAME}_FOUND)
        list(JOIN ARG_NEEDS ", " needs)
        fovea_leave_out(${name} "pkg-config must find ${needs}")
        return()
    endif()
    fovea_add_module(${name} ${ARG_SOURCES})
    target_link_libraries(fovea_module_${name} PRIVATE PkgConfig::MEDIA_${NAME})
    add_dependencies(fovea_media fovea_module_${name})
endfunction()

fovea_media_module(webp NEEDS libwebp libwebpdemux SOURCES webp/animation.c webp/module.c webp/still.c exif.c)
fovea_media_module(tiff NEEDS libtiff-4>=4.1 SOURCES tiff/directories.c tiff/source.c tiff/tiff.c exif.c)
fovea_media_module(heif NEEDS libheif>=1.12 SOURCES heif/coded.c heif/heif.c heif/references.c)
fovea_media_module(pnm NEEDS netpbm SOURCES pnm.c)
fovea_media_module(jpeg2000 NEEDS libopenjp2>=2.5 SOURCES jpeg2000/headers.c jpeg2000/jpeg2000.c)
fovea_media_module(jpegxl NEEDS libjxl>=0.7 SOURCES jpegxl.c)
fovea_media_module(ffmpeg NEEDS libavformat>=58.76 libavcodec libavutil libswscale
    SOURCES ffmpeg/claims.c ffmpeg/clip.c ffmpeg/codecs.c ffmpeg/convert.c ffmpeg/demuxer.c ffmpeg/packets.c
    ffmpeg/prologue.c ffmpeg/reader.c ffmpeg/scanner.c ffmpeg/timeline.c container.c signature.c
    ffmpeg/feed.c ffmpeg/nal_units.c ffmpeg/preview.c ffmpeg/damage.c ffmpeg/orientation.c)
fovea_media_module(live NEEDS libavformat>=58.76 libavcodec libavutil libswscale
    SOURCES live/backlog.c live/decoder.c live/input.c live/packer.c live/source.c
    ffmpeg/convert.c ffmpeg/damage.c ffmpeg/orientation.c)
