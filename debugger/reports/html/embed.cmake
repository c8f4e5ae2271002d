# cmake -DOUTPUT=FILE.c -P embed.cmake
# Puts the style sheet and the scripts that page/page.html names into it, and writes it as two C arrays: what comes
# before the report's data, and what comes after.
set(folder "${CMAKE_CURRENT_LIST_DIR}/page")
file(READ "${folder}/page.html" page)

function(inline pattern element)
  string(REGEX MATCHALL "${pattern}" references "${page}")
  foreach(reference IN LISTS references)
    string(REGEX REPLACE "${pattern}" "\\1" name "${reference}")
    file(READ "${folder}/${name}" text)
    if(text MATCHES "</${element}|<!--")
      message(FATAL_ERROR "${name} cannot stand inside a <${element}> element, because it has ${CMAKE_MATCH_0}")
    endif()
    string(REPLACE "${reference}" "<${element}>\n${text}</${element}>" page "${page}")
  endforeach()
  set(page "${page}" PARENT_SCOPE)
endfunction()

function(append_array name text)
  string(HEX "${text}" digits)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  file(APPEND "${OUTPUT}" "const unsigned char ${name}[] = {${bytes}0};\n")
endfunction()

inline("<link rel=\"stylesheet\" href=\"([a-z.]+)\">" style)
inline("<script src=\"([a-z.]+)\"></script>" script)

set(marker "\"THE REPORT\"")
string(FIND "${page}" "${marker}" start)
string(LENGTH "${marker}" length)
math(EXPR end "${start} + ${length}")
string(SUBSTRING "${page}" 0 ${start} opening)
string(SUBSTRING "${page}" ${end} -1 closing)

file(WRITE "${OUTPUT}" "/* Made by debugger/reports/html/embed.cmake. */\n")
append_array(html_page_opening "${opening}")
append_array(html_page_closing "${closing}")
