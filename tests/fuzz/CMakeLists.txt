# Under -fsanitize=fuzzer-no-link, as run.sh builds them, these are libFuzzer programs. In any other build
# they run the files that they are given, which is how test_replay.py keeps findings from coming back.
add_custom_target(fuzzers)

function(fovea_fuzzer name)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_support ${ARGN})
    add_dependencies(fuzzers fuzz_${name})
endfunction()

add_library(fuzz_support STATIC support.c)
target_link_libraries(fuzz_support PUBLIC fovea_base)
target_compile_definitions(fuzz_support PUBLIC FOVEA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
if(FOVEA_SANITIZE MATCHES fuzzer)
    target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
    target_sources(fuzz_support PRIVATE replay.c)
endif()

fovea_fuzzer(api fovea_server)
fovea_fuzzer(checkpoint fovea_models)
fovea_fuzzer(config fovea_config)
fovea_fuzzer(exif fovea_media)
fovea_fuzzer(jpeg jpeg_comparison)
fovea_fuzzer(keys fovea_protocol)
fovea_fuzzer(picture fovea_media)
fovea_fuzzer(request fovea_protocol fovea_media)
fovea_fuzzer(safetensors fovea_checkpoint)
fovea_fuzzer(video fovea_media)
