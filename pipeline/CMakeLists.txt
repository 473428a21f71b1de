pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)

add_subdirectory(media)
add_subdirectory(resize)
add_subdirectory(checkpoint)
add_subdirectory(text)
add_subdirectory(models)
add_subdirectory(hub)
add_subdirectory(engine)

add_library(fovea_pipeline STATIC)
target_link_libraries(fovea_pipeline PUBLIC fovea_engine fovea_hub)
add_dependencies(fovea_pipeline fovea_module_hub)

# libfovea.so: the same objects, exporting only what fovea.h declares.
add_library(fovea_shared SHARED)
target_link_libraries(fovea_shared PRIVATE fovea_engine fovea_hub)
target_include_directories(fovea_shared INTERFACE include ${PROJECT_SOURCE_DIR}/base/include)
set_target_properties(fovea_shared PROPERTIES OUTPUT_NAME fovea SOVERSION ${PROJECT_VERSION_MAJOR})
add_dependencies(fovea_shared fovea_module_hub)
