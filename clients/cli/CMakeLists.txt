pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)

add_executable(fovea_program
    commands/bench.c
    commands/compare.c
    commands/embed.c
    commands/index.c
    commands/info.c
    commands/keygen.c
    commands/load.c
    commands/manual.c
    commands/pull.c
    commands/quantize.c
    commands/search.c
    commands/serve.c
    commands/watch.c
    compare/comparison.c
    compare/error_stats.c
    index/absence.c
    index/contents.c
    index/indexer.c
    index/places.c
    index/reading.c
    index/recording.c
    index/survey.c
    index/workers.c
    interrupt.c
    load/chart.c
    load/reply_checker.c
    load/report_html.c
    load/report_text.c
    load/sweep.c
    load/tally.c
    load/target.c
    load/traffic.c
    main.c
    output/json_lines.c
    output/npy.c
    output/print.c
    output/progress.c
    output/stats.c
    output/template.c
    request/embedder.c
    request/files.c
    request/model.c
    request/remote.c
    request/request_flags.c
    request/walk.c
    search/hits.c
    search/lines.c
    search/query.c
    search/ranking.c
    search/scan.c
    search/sheet.c
    search/vectors.c
    search/view.c
    store/check.c
    store/compact.c
    store/header.c
    store/manifest.c
    store/path.c
    store/record.c
    store/shard.c
    store/store.c
    usage/command.c
    usage/completion.c
    usage/help.c
    watch/framing.c
    watch/names.c
    watch/outlets.c
    watch/scene.c
    watch/watcher.c
)
set_target_properties(fovea_program PROPERTIES OUTPUT_NAME fovea)
target_link_libraries(fovea_program PRIVATE
    fovea_server fovea_client PkgConfig::JANSSON PkgConfig::SODIUM PkgConfig::ZLIB PkgConfig::ZMQ)

pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
fovea_add_module(api_client load/api/messages.c load/api/module.c)
target_include_directories(fovea_module_api_client PRIVATE ../c/include)
target_link_libraries(fovea_module_api_client PRIVATE PkgConfig::CURL PkgConfig::JANSSON PkgConfig::SODIUM)
add_dependencies(fovea_program fovea_module_api_client)

fovea_embed_file(load/report.html load/report_html.c)
fovea_embed_file(search/sheet.html search/sheet.c)

# The program writes its own man page and completions, under share/ as they are installed.
function(fovea_manual format path)
    set(file ${PROJECT_BINARY_DIR}/share/${path})
    cmake_path(GET file PARENT_PATH folder)
    add_custom_command(OUTPUT ${file}
        COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
        COMMAND fovea_program manual ${format} > ${file}
        DEPENDS fovea_program)
    add_custom_target(fovea_manual_${format} ALL DEPENDS ${file})
endfunction()

if(NOT FOVEA_SANITIZE AND (NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR))
    fovea_manual(man man/man1/fovea.1)
    fovea_manual(bash bash-completion/completions/fovea)
    fovea_manual(zsh zsh/site-functions/_fovea)
    fovea_manual(fish fish/vendor_completions.d/fovea.fish)
endif()
