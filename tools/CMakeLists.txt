add_subdirectory(check)
add_subdirectory(check_jpeg)
