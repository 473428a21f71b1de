pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)

add_executable(fovea_program
    bench.c
    compare.c
    compare/comparison.c
    compare/damage.c
    completion.c
    embed.c
    embedder.c
    files.c
    flags.c
    help.c
    index/indexer.c
    index/manifest.c
    index/store.c
    info.c
    interrupt.c
    keygen.c
    load.c
    load/chart.c
    load/report_html.c
    load/report_text.c
    load/sweep.c
    load/tally.c
    load/traffic.c
    load/witness.c
    main.c
    manual.c
    model.c
    npy.c
    print.c
    progress.c
    pull.c
    quantize.c
    recipe.c
    remote.c
    serve.c
    stats.c
)
set_target_properties(fovea_program PROPERTIES OUTPUT_NAME fovea)
target_link_libraries(fovea_program PRIVATE
    fovea_server fovea_client PkgConfig::JANSSON PkgConfig::SODIUM PkgConfig::ZMQ)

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
