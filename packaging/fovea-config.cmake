# find_package(fovea) gives the targets fovea::fovea, fovea::client and fovea::kernels.

if(NOT TARGET fovea::fovea)
    get_filename_component(fovea_PREFIX "${CMAKE_CURRENT_LIST_DIR}" REALPATH) # /lib may be a link to /usr/lib
    get_filename_component(fovea_PREFIX "${fovea_PREFIX}/../../.." ABSOLUTE)
    function(fovea_import name file)
        add_library(fovea::${name} SHARED IMPORTED)
        set_target_properties(fovea::${name} PROPERTIES
            IMPORTED_LOCATION "${fovea_PREFIX}/lib/${file}" INTERFACE_INCLUDE_DIRECTORIES "${fovea_PREFIX}/include")
    endfunction()
    fovea_import(fovea libfovea.so)
    fovea_import(client libfovea_client.so)
    fovea_import(kernels libfovea_kernels.so)
endif()
