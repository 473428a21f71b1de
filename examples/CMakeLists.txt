add_executable(example_embed embed.c)
target_link_libraries(example_embed PRIVATE fovea_shared)

set(golden ${PROJECT_SOURCE_DIR}/tests/golden)
add_test(NAME example_embed COMMAND example_embed ${golden}/models/dinov2
    ${golden}/pictures/wide.jpg ${golden}/pictures/odd.png ${CMAKE_CURRENT_SOURCE_DIR}/embed.c)
set_tests_properties(example_embed PROPERTIES
    PASS_REGULAR_EXPRESSION " 1\\.000  [^\n]*wide\\.jpg\n[ -]0\\.[0-9]+  [^\n]*odd\\.png\nfailed  [^\n]*embed\\.c"
    FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")

add_executable(example_video video.c)
target_link_libraries(example_video PRIVATE fovea_shared)
