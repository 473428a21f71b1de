add_library(fovea_engine OBJECT
    api.c
    released.c
    decode/decode.c
    decode/device_jpeg.c
    decode/readers.c
    device/batch.c
    device/encoder.c
    device/pinned_transfer.c
    job/budget.c
    lifecycle/open.c
    lifecycle/warm.c
    measure/timing.c
    plan/item.c
    plan/request.c
    schedule/completer.c
    schedule/dispatcher.c
    schedule/jobs.c
    schedule/lanes.c
    schedule/queue.c
    schedule/statistics.c
    schedule/watchdog.c
    schedule/workers.c
    settings/backend.c
    settings/fault.c
    settings/open_model.c
    settings/settings.c
)
target_include_directories(fovea_engine PUBLIC ../include)
target_link_libraries(fovea_engine PUBLIC fovea_cpu fovea_media fovea_models PRIVATE PkgConfig::SODIUM)
