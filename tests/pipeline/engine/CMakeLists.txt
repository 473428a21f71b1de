pkg_check_modules(JPEG REQUIRED IMPORTED_TARGET libjpeg)

add_library(engine_fixture STATIC fixture.c)
target_link_libraries(engine_fixture PUBLIC mock_gpu PRIVATE PkgConfig::JPEG)
target_compile_definitions(engine_fixture PRIVATE FOVEA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
foreach(name engine_clips engine_crops engine_dense engine_device engine_faults engine_jpeg engine_models engine_queue engine_requests
        engine_shares engine_text)
    fovea_unit_test(${name} engine_fixture)
endforeach()
target_link_options(test_engine_shares PRIVATE LINKER:--wrap=fv_picture_decode)

if(TARGET fovea_module_ffmpeg)
    pkg_check_modules(AVCODEC REQUIRED IMPORTED_TARGET libavcodec libavutil)
    fovea_unit_test(engine_video engine_fixture PkgConfig::AVCODEC)
    target_sources(test_engine_video PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/mock_video.c)
endif()
