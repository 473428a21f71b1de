# What `cmake --install` lays out, and the .deb. The tree is relocatable. Its libraries are in lib/ on every
# system, because the program and the library look for modules in ../lib/fovea.

install(TARGETS fovea_program fovea_shared fovea_client_shared fovea_kernels
    RUNTIME DESTINATION bin COMPONENT binaries
    LIBRARY DESTINATION lib COMPONENT binaries)
get_property(modules GLOBAL PROPERTY FOVEA_MODULES)
install(TARGETS ${modules} LIBRARY DESTINATION lib/fovea COMPONENT binaries)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME data)
install(DIRECTORY base/include/ pipeline/include/ clients/c/include/ kernels/include/ DESTINATION include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share OPTIONAL) # the manual; a cross build has none
install(DIRECTORY config/profiles DESTINATION share/fovea)
install(DIRECTORY docs examples DESTINATION share/doc/fovea
    PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE DESTINATION share/doc/fovea RENAME copyright)
install(FILES packaging/fovea.service DESTINATION lib/systemd/system)

function(fovea_install_pkg_config name library description)
    configure_file(packaging/library.pc.in packaging/${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/packaging/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
fovea_install_pkg_config(fovea fovea "Embeds pictures and video in this process")
fovea_install_pkg_config(fovea-client fovea_client "Embeds pictures and video through a fovea server")
fovea_install_pkg_config(fovea-kernels fovea_kernels "Window attention and quantization kernels")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(packaging/fovea-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES packaging/fovea-config.cmake ${PROJECT_BINARY_DIR}/packaging/fovea-config-version.cmake
    DESTINATION lib/cmake/fovea)

set(FOVEA_MAINTAINER "fovea" CACHE STRING "The .deb's Maintainer field: NAME <ADDRESS>")
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "${FOVEA_MAINTAINER}")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "vision-transformer embeddings of pictures and video")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "A server, a command-line program and C libraries that run the vision tower\nof a Hugging Face checkpoint on a GPU or a CPU.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/triggers)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libheif-plugin-libde265, libheif-plugin-dav1d")
include(CPack)
