add_library(fovea_engine OBJECT
    api.c
    batch.c
    budget.c
    complete.c
    conveyor.c
    decode.c
    device.c
    device_jpeg.c
    dispatch.c
    encoder.c
    entry.c
    fault.c
    job.c
    lanes.c
    measure.c
    open.c
    plan.c
    precision.c
    queue.c
    readers.c
    released.c
    settings.c
    status.c
    warm.c
    watchdog.c
    worker.c
)
target_include_directories(fovea_engine PUBLIC ../include)
target_link_libraries(fovea_engine PUBLIC fovea_cpu fovea_media fovea_models PRIVATE PkgConfig::SODIUM)
