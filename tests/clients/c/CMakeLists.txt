# tests/clients/drivers.py runs this. The linker gives the client the driver's clock and name server.
add_executable(client-driver driver.c)
target_link_libraries(client-driver PRIVATE fovea_client fovea_protocol)
target_link_options(client-driver PRIVATE
    LINKER:--wrap=clock_gettime,--wrap=ppoll,--wrap=__ppoll_chk,--wrap=getaddrinfo,--wrap=freeaddrinfo)
