cmake_minimum_required(VERSION 3.25)
project(sotdb LANGUAGES NONE)

option(SOTDB_WERROR "Treat compiler warnings as errors" OFF)
option(SOTDB_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SOTDB_UNIT_TESTS "Build the Criterion tests" OFF)
option(SOTDB_LIBFUZZER "Build the libFuzzer targets; needs Clang and SOTDB_SANITIZE" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

include(packaging/requirements.cmake)
if(NOT Python_INTERPRETER_ID STREQUAL "Python" AND NOT Python_INTERPRETER_ID MATCHES "conda"
   OR Python_VERSION VERSION_LESS 3.11 OR Python_VERSION VERSION_GREATER_EQUAL 3.16)
  message(FATAL_ERROR "sotdb executes the bytecode of CPython 3.11 to 3.15, but ${Python_EXECUTABLE} is "
                      "${Python_INTERPRETER_ID} ${Python_VERSION}.")
endif()
if(Python_SOABI MATCHES "^cpython-[0-9]+t")
  message(FATAL_ERROR "sotdb needs the GIL, but ${Python_EXECUTABLE} is a free-threaded build. Use a standard build.")
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-unused-parameter -Wno-missing-field-initializers
                    $<$<BOOL:${SOTDB_WERROR}>:-Werror> -fno-plt)

if(SOTDB_SANITIZE)
  add_compile_options(-O1 -UNDEBUG -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  add_compile_options($<$<BOOL:${SOTDB_LIBFUZZER}>:-fsanitize=fuzzer-no-link>
                      $<$<BOOL:${SOTDB_LIBFUZZER}>:-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION>)
elseif(CMAKE_BUILD_TYPE STREQUAL "Release")
  # The executor's hot paths cross files and layers.
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  # On x86, GCC otherwise clears small structures with an instruction that is slow to start.
  include(CheckCCompilerFlag)
  check_c_compiler_flag("-Werror -mstringop-strategy=libcall" SOTDB_HAS_STRING_STRATEGY)
  add_compile_options($<$<BOOL:${SOTDB_HAS_STRING_STRATEGY}>:-mstringop-strategy=libcall>)
endif()

# Makes one library from every C file in and beneath the calling folder.
function(sotdb_add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*.c")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PUBLIC Python::Module ${ARGN})
endfunction()

add_subdirectory(vm)
add_subdirectory(translator)
add_subdirectory(debugger)
sotdb_report_missing()

Python_add_library(_core MODULE WITH_SOABI python/module.c)
target_link_libraries(_core PRIVATE sotdb_debugger)
if(SKBUILD)
  install(TARGETS _core DESTINATION sotdb)
  include(packaging/manuals.cmake)
  install(FILES python/sotdb-record.pth DESTINATION .)
elseif(SOTDB_SANITIZE)
  # This module loads only with the sanitizer's runtime preloaded, so it gets its own copy of the package.
  set(package "${PROJECT_BINARY_DIR}/python/sotdb")
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  file(GLOB_RECURSE front CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/python/sotdb" "python/sotdb/*.py")
  foreach(file IN LISTS front)
    configure_file("python/sotdb/${file}" "${package}/${file}" COPYONLY)
  endforeach()
else()
  # A development build lands beside the Python front, so PYTHONPATH=python finds the whole package.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/sotdb")
endif()

if(SOTDB_UNIT_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(SOTDB_LIBFUZZER)
  add_subdirectory(tests/libfuzzer)
endif()
