# The page's files become part of the module.
file(GLOB page_files CONFIGURE_DEPENDS "page/*")
add_custom_command(
  OUTPUT page.c
  COMMAND "${CMAKE_COMMAND}" -DOUTPUT=page.c -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
  DEPENDS embed.cmake ${page_files})
add_library(sotdb_page STATIC "${CMAKE_CURRENT_BINARY_DIR}/page.c")
