# Settings and helpers that every folder shares.

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2") # assertions guard invariants, and stay on
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE FOVEA_VERSION="${PROJECT_VERSION}")
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wstrict-prototypes;-Wmissing-prototypes>")
if(FOVEA_WERROR)
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()
if(FOVEA_SANITIZE)
    add_compile_options(
        "$<$<COMPILE_LANGUAGE:C>:-g;-fno-omit-frame-pointer;-fno-sanitize-recover=all;-fsanitize=${FOVEA_SANITIZE}>")
    add_link_options(-fsanitize=${FOVEA_SANITIZE})
endif()

# A module is loaded on first need by fv_module_load(), from lib/fovea/NAME.so.
function(fovea_add_module name)
    add_library(fovea_module_${name} MODULE ${ARGN})
    target_link_libraries(fovea_module_${name} PRIVATE fovea_base)
    set_target_properties(fovea_module_${name} PROPERTIES
        PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/fovea)
    set_property(GLOBAL APPEND PROPERTY FOVEA_MODULES fovea_module_${name})
endfunction()

# Lets `source` include the bytes of `file`, as a list, from FILE_NAME.inc.
function(fovea_embed_file file source)
    file(READ ${file} bytes HEX)
    string(REGEX REPLACE ".." "0x\\0," bytes "${bytes}")
    cmake_path(GET file FILENAME name)
    file(CONFIGURE OUTPUT ${name}.inc CONTENT "${bytes}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    set_property(SOURCE ${source} PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# Records why an optional part is not built, for the summary.
function(fovea_leave_out name reason)
    set_property(GLOBAL APPEND_STRING PROPERTY FOVEA_LEFT_OUT "\nIt leaves out ${name}: ${reason}")
endfunction()
