add_library(fovea_resize STATIC taps.c)
target_link_libraries(fovea_resize PUBLIC fovea_base)
# Fused multiply-adds would round the resampling weights differently from one processor to another.
target_compile_options(fovea_resize PRIVATE -ffp-contract=off)
