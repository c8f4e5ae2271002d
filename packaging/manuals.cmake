# Puts the manual page and the shells' completion in the wheel, where `man` and the shells look beside bin/sotdb.
# The module that has just been built writes them, so a build for another machine goes without.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

# Installs the output of `sotdb ARGN` as share/${path}.
function(sotdb_install_output path)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path PARENT_PATH folder)
  add_custom_command(
    TARGET _core POST_BUILD
    COMMAND Python::Interpreter -I -B -S "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run_built.py" "$<TARGET_FILE:_core>"
            "${PROJECT_BINARY_DIR}/manuals/${name}" ${ARGN}
    VERBATIM)
  install(FILES "${PROJECT_BINARY_DIR}/manuals/${name}" DESTINATION "${SKBUILD_DATA_DIR}/share/${folder}")
endfunction()

sotdb_install_output(man/man1/sotdb.1 man)
sotdb_install_output(bash-completion/completions/sotdb completion bash)
sotdb_install_output(zsh/site-functions/_sotdb completion zsh)
sotdb_install_output(fish/vendor_completions.d/sotdb.fish completion fish)
