add_executable(fovea-check
    bench.c
    bench_shapes.c
    buffer.c
    check_attention.c
    check_graph.c
    check_linear.c
    check_norm.c
    check_nvfp4.c
    check_output.c
    check_patches.c
    check_pooling.c
    check_resize.c
    check_windows.c
    compare.c
    layers.c
    main.c
    random.c
    trial.c
    windows.c
)
target_link_libraries(fovea-check PRIVATE fovea_cpu)
if(TARGET fovea_module_cuda)
    add_dependencies(fovea-check fovea_module_cuda)
endif()

if(FOVEA_SANITIZE STREQUAL "thread") # only this set is instrumented
    add_test(NAME kernels COMMAND fovea-check --quick --kernels scalar)
elseif(FOVEA_SANITIZE OR CMAKE_CROSSCOMPILING)
    add_test(NAME kernels COMMAND fovea-check --quick)
else()
    add_test(NAME kernels COMMAND fovea-check)
endif()
