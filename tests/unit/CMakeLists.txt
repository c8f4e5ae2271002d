if(NOT Python_Development.Embed_FOUND)
  message(FATAL_ERROR "The unit tests embed Python, but ${Python_EXECUTABLE} comes without a libpython.")
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*.c")
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE sotdb_debugger Python::Python PkgConfig::CRITERION)
target_compile_definitions(unit_tests PRIVATE PYTHON_PROGRAM="${Python_EXECUTABLE}")
# Extension modules find the C API in the executable when libpython is static.
set_target_properties(unit_tests PROPERTIES ENABLE_EXPORTS ON)

# Without these settings Criterion passes a test that leaks, and Python's allocator hides misuse of its objects.
add_test(NAME unit_tests COMMAND unit_tests --timeout 60)
set_tests_properties(unit_tests PROPERTIES ENVIRONMENT
  "ASAN_OPTIONS=abort_on_error=1;UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1;PYTHONMALLOC=malloc")
