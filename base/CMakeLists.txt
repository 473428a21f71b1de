add_library(fovea_base STATIC
    abi.c
    cgroup.c
    choice.c
    cores.c
    dtype.c
    error.c
    log.c
    log_writer.c
    module.c
    pool.c
    parallel.c
    process.c
    thread.c
)
target_include_directories(fovea_base PUBLIC ${PROJECT_SOURCE_DIR} include)
target_link_libraries(fovea_base PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)
set_source_files_properties(dtype.c PROPERTIES COMPILE_OPTIONS -O3) # every weight passes through its loops
