/* debugger/code/source.h: source files: their names, their text, and which of their lines have code. */
#pragma once

#include "vm/python.h"

/* A line breakpoint's place in one file. */
typedef struct {
    int line;
    int number;
} Placement;

/* One per file name, for the life of the process. */
typedef struct SourceFile {
    PyObject *name;               /* As code objects spell it. */
    char *path;                   /* The name in the file system's encoding. */
    char *real_path;              /* NULL if there is no such file. */
    PyObject *lines;              /* A list of str, read on first use. A target that brings its own text sets it. */
    struct SourceFile *successor; /* The text that `retry` has loaded in place of this one, or NULL. */
    uint8_t *line_kinds;
    size_t package_start; /* See source_library_name(). Valid once `is_package_sought`. */
    bool is_package_sought;
    /* The file's line breakpoints, sorted by line. They are valid while `placed_in` is the breakpoints' generation. */
    Placement *placements;
    int placement_count;
    uint64_t placed_in;
} SourceFile;

/* The SourceFile of this name, made on first use. NULL with an exception set on failure. */
SourceFile *source_named(PyObject *name);

/* The newest text of a file. Each has a name of its own; see sotdb/_retry/edits.py. */
SourceFile *source_latest(SourceFile *file);

/* Reads the loaded files that are no library's, so that their text is known if the user edits them. */
void source_read_own_files(void);

/* The file's bytes as --patch leaves them, as a new reference; NULL, with no error set, if the file is not patched. */
PyObject *source_patched_bytes(const SourceFile *file);

/* 0 if there is no source. */
int source_line_count(SourceFile *file);

/* A line without its end, as temporary text (see support/text.h) in which only tabs are left unescaped; NULL if the
 * file has no such line. */
const char *source_line(SourceFile *file, int line);

/* A line as a borrowed str, with its end and nothing escaped. */
PyObject *source_raw_line(SourceFile *file, int line);

/* Turns a result of source_raw_line() into one of source_line(). */
const char *source_line_as_shown(PyObject *raw);

/* The path as temporary text: relative to the current folder if the file is beneath it. */
const char *source_relative_name(PyObject *name);

/* For a file of an installed package or of the standard library, its path from there on, as in "torch/optim/adam.py";
 * otherwise NULL. Temporary. */
const char *source_library_name(PyObject *name);

/* The name to show: the library name, or else the relative name. */
const char *source_short_name(PyObject *name);

/* In a notebook, `name_cell(file)` gives the name that stands for a cell's file, such as "In[3]", or else None. */
void source_name_cells(PyObject *name_cell);

/* That name, as a new str. NULL for a file that is no cell. Any pending error is left as it is. */
PyObject *source_cell_label(PyObject *name);

/* Whether the user's `pattern` names this file: by real path, or by whole trailing components. `real_pattern` is the
 * real path of the pattern, or NULL. */
bool source_matches(const SourceFile *file, const char *pattern, const char *real_pattern);

/* Whether `file` is the source of the module or package with this dotted name, or lies within that package. */
bool source_is_in_module(const SourceFile *file, const char *module);

/* The loaded file that matches; otherwise NULL. The file at that very path comes first, then the script, then the
 * user's other files. A library's file is taken only if no file has that path. */
SourceFile *source_find_loaded(const char *pattern, const char *real_pattern);

/* The file that a user's path, trailing components or module name stands for, loaded or not; otherwise NULL. */
SourceFile *source_find(const char *text);

/* A new list of the names of all the loaded files. */
PyObject *source_loaded_names(void);

/* Counts the program's script as loaded, and as the module `__main__`, before it runs. */
void source_set_script(SourceFile *file);
SourceFile *source_script(void);

/* The line at which a breakpoint on `line` takes effect: that line if it has code or nothing is known of the file,
 * otherwise the next that has; 0 if there is none. */
int source_line_with_code(SourceFile *file, int line);

/* Whether a line is known to be run only by the module's or a class's body. */
bool source_line_is_top_level(SourceFile *file, int line);

/* A new list of the code objects in a file, outermost first; empty if it has no source that compiles. */
PyObject *source_code_objects(SourceFile *file);

/* Compiles a module from a str or bytes, without running it and without its warnings. */
PyObject *source_compile(PyObject *text, PyObject *name);

/* A new list of `code` and all the code objects nested in it, outermost first. */
PyObject *source_nested_code(PyObject *code);

const char *path_basename(const char *path);
