pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# fovea_unit_test(NAME LIBRARY...) builds and registers test_NAME.c.
function(fovea_unit_test name)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} PRIVATE PkgConfig::CMOCKA fovea_base ${ARGN})
    target_compile_definitions(test_${name} PRIVATE FOVEA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

add_subdirectory(support)
add_subdirectory(kernels)
add_subdirectory(pipeline/media)
add_subdirectory(pipeline/models)
add_subdirectory(pipeline/engine)
add_subdirectory(config)
add_subdirectory(clients/c)
add_subdirectory(fuzz)
