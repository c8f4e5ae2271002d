# What the build needs of the system. Everything that is missing is named in one message, with its Debian package.

function(sotdb_note_missing what package)
  set_property(GLOBAL APPEND PROPERTY sotdb_missing "${what}")
  set_property(GLOBAL APPEND PROPERTY sotdb_missing_packages "${package}")
endfunction()

# Stops if anything has been noted so far.
function(sotdb_report_missing)
  get_property(missing GLOBAL PROPERTY sotdb_missing)
  get_property(packages GLOBAL PROPERTY sotdb_missing_packages)
  if(missing)
    list(REMOVE_DUPLICATES missing)
    list(REMOVE_DUPLICATES packages)
    list(JOIN missing ", " missing)
    list(JOIN packages " " packages)
    # CMake does not wrap a line that is indented, so the command can be copied.
    message(FATAL_ERROR "sotdb cannot be built without ${missing}. On Debian and Ubuntu:\n  apt-get install ${packages}")
  endif()
endfunction()

# Links the layer of the calling folder with a library.
function(sotdb_require name header package)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME layer)
  find_path(SOTDB_${name}_INCLUDE ${header})
  find_library(SOTDB_${name}_LIBRARY ${name})
  if(SOTDB_${name}_INCLUDE AND SOTDB_${name}_LIBRARY)
    target_include_directories(sotdb_${layer} SYSTEM PUBLIC "${SOTDB_${name}_INCLUDE}")
    target_link_libraries(sotdb_${layer} PUBLIC "${SOTDB_${name}_LIBRARY}")
  else()
    sotdb_note_missing("lib${name} (${header})" ${package})
  endif()
endfunction()

include(CheckLanguage)
check_language(C)
if(NOT CMAKE_C_COMPILER)
  unset(CMAKE_C_COMPILER CACHE) # So that the next attempt looks again.
  sotdb_note_missing("a C compiler that works" "gcc libc6-dev")
  sotdb_report_missing()
endif()
enable_language(C)

# Only tests embed Python. For an interpreter that has no library, CMake may find another version's, and then rejects the
# headers when it next runs.
if(SOTDB_UNIT_TESTS OR SOTDB_LIBFUZZER)
  set(embedding Development.Embed)
endif()
find_package(Python REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module ${embedding})
if(NOT Python_Development.Module_FOUND)
  sotdb_note_missing("Python's headers (Python.h)" python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}-dev)
  add_library(Python::Module INTERFACE IMPORTED) # So that the layers can go on to name what else they lack.
endif()
