add_subdirectory(c)
add_subdirectory(cli)
