pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)

add_library(fovea_config STATIC
    config.c
    file.c
    flags.c
    load.c
    models.c
    settings.c
    text.c
    values.c
)
target_include_directories(fovea_config PUBLIC ../pipeline/include)
target_link_libraries(fovea_config PUBLIC fovea_base PRIVATE PkgConfig::YAML)
