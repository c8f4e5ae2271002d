cmake_minimum_required(VERSION 3.25)
project(sotdb LANGUAGES C)

option(SOTDB_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-unused-parameter -Wno-missing-field-initializers
                    $<$<BOOL:${SOTDB_WERROR}>:-Werror>)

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

Python_add_library(_core MODULE WITH_SOABI python/module.c)
target_link_libraries(_core PRIVATE sotdb_debugger)
if(SKBUILD)
  install(TARGETS _core DESTINATION sotdb)
else()
  # A development build lands beside the Python front, so PYTHONPATH=python finds the whole package.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/sotdb")
endif()
