pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)

add_executable(test_client test_client.c mock_server.c)
target_link_libraries(test_client PRIVATE PkgConfig::CMOCKA PkgConfig::ZMQ fovea_client fovea_protocol)
target_link_options(test_client PRIVATE -Wl,--wrap=getaddrinfo,--wrap=freeaddrinfo)
add_test(NAME client COMMAND test_client)
set_tests_properties(client PROPERTIES
    TIMEOUT 300 ENVIRONMENT TSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/support/tsan.supp)
