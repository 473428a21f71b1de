add_library(fovea_hub OBJECT
    cache.c
    conversion.c
    download.c
    environment.c
    extract.c
    pull.c
    remote.c
    snapshot.c
    verify.c
)
target_include_directories(fovea_hub PUBLIC ../include)
target_link_libraries(fovea_hub PUBLIC fovea_base PRIVATE fovea_models PkgConfig::JANSSON PkgConfig::SODIUM)

pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
fovea_add_module(hub http_curl.c)
target_link_libraries(fovea_module_hub PRIVATE PkgConfig::CURL)
