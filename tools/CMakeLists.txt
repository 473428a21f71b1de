add_subdirectory(check)

if(TARGET fovea_cuda)
    add_executable(fovea-sweep-gemm EXCLUDE_FROM_ALL sweep_gemm.c)
    target_link_libraries(fovea-sweep-gemm PRIVATE fovea_cuda)
endif()
