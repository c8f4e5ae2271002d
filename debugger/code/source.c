#include "debugger/code/source.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/text.h"
#include "vm/code.h"
#include "vm/file_roles.h"

#include <glob.h>
#include <sys/stat.h>

enum { LINE_IN_FUNCTION = 1, LINE_AT_TOP_LEVEL = 2, LINE_OPENS_FUNCTION = 4 };

static struct {
    PyObject *files;     /* name -> the address of its SourceFile */
    PyObject *loaded;    /* basename, as bytes -> the set of names of loaded files that have it */
    PyObject *name_cell; /* As source_name_cells() was given it, or NULL. */
    SourceFile *script;
    Py_ssize_t modules_seen;
} sources = {.modules_seen = -1};

const char *path_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A file's path as temporary text, without the "./" that each edit adds to its name. */
static const char *path_in(PyObject *name) {
    const char *path = bytes_of(name), *base = path_basename(path), *end = base;
    while (end - path >= 3 && strncmp(end - 3, "/./", 3) == 0) {
        end -= 2;
    }
    return end == base ? path : text_format("%.*s%s", (int)(end - path), path, base);
}

SourceFile *source_latest(SourceFile *file) {
    return file->successor ? source_latest(file->successor) : file;
}

void source_name_cells(PyObject *name_cell) {
    Py_XSETREF(sources.name_cell, Py_NewRef(name_cell));
}

PyObject *source_cell_label(PyObject *name) {
    PyObject *pending = PyErr_GetRaisedException();
    OWNED label = sources.name_cell && name ? PyObject_CallOneArg(sources.name_cell, name) : NULL;
    PyErr_SetRaisedException(pending);
    return label != Py_None ? Py_XNewRef(label) : NULL;
}

/* The caller's to free; NULL for a file that is no cell. */
static char *cell_name(PyObject *name) {
    TEXT_SCOPE;
    OWNED label = source_cell_label(name);
    return label ? text_copy(text_of(label)) : NULL;
}

SourceFile *source_named(PyObject *name) {
    if (sources.files == NULL && (sources.files = PyDict_New()) == NULL) {
        return NULL;
    }
    PyObject *known = PyDict_GetItemWithError(sources.files, name);
    if (known != NULL || PyErr_Occurred()) {
        return known ? PyLong_AsVoidPtr(known) : NULL;
    }
    SourceFile *file = allocate(1, sizeof *file);
    OWNED address = PyLong_FromVoidPtr(file);
    if (address == NULL || PyDict_SetItem(sources.files, name, address) < 0) {
        free(file);
        return NULL;
    }
    file->name = Py_NewRef(name);
    file->path = text_copy(path_in(name));
    file->real_path = realpath(file->path, NULL);
    if (file->real_path == NULL) {
        file->real_path = cell_name(name); /* So that a breakpoint can use this name. */
    }
    return file;
}

/* A module's `__file__`, borrowed, or NULL. Read from its dict, because a lazy module's `__getattr__` may import. */
static PyObject *file_of_module(PyObject *module) {
    PyObject *name = module && PyModule_Check(module) ? field(PyModule_GetDict(module), "__file__") : NULL;
    return name && PyUnicode_Check(name) ? name : NULL;
}

/* The globals of the module loaded from `name`, borrowed, or None. Through them `linecache` finds the loader. */
static PyObject *globals_of_module(PyObject *name) {
    PyObject *module;
    for (Py_ssize_t position = 0; PyDict_Next(PyImport_GetModuleDict(), &position, NULL, &module);) {
        PyObject *loaded_from = file_of_module(module);
        if (loaded_from != NULL && PyUnicode_Compare(loaded_from, name) == 0) {
            return PyModule_GetDict(module);
        }
    }
    return Py_None;
}

PyObject *source_patched_bytes(const SourceFile *file) {
    PyObject *overlay = field(PyImport_GetModuleDict(), "sotdb._patch.overlay");
    OWNED is_patched = overlay ? PyObject_CallMethod(overlay, "is_patched", "O", file->name) : NULL;
    PyObject *bytes = is_patched == Py_True ? PyObject_CallMethod(overlay, "read", "O", file->name) : NULL;
    PyErr_Clear();
    return bytes;
}

/* A new list of the file's lines, or NULL. A pipe or a device is not read, since that may block. */
static PyObject *read_lines(SourceFile *file) {
    struct stat status;
    if (stat(file->path, &status) == 0) {
        return S_ISREG(status.st_mode) ? list_from(call_python("linecache", "getlines", "O", file->name)) : NULL;
    }
    if (errno == ENOTDIR) {
        return call_python("sotdb._archives", "source_lines", "O", file->name);
    }
    return list_from(call_python("linecache", "getlines", "OO", file->name, globals_of_module(file->name)));
}

int source_line_count(SourceFile *file) {
    if (file->lines == NULL) {
        PyObject *lines = read_lines(file);
        PyErr_Clear();
        Py_XSETREF(file->lines, lines ? lines : PyList_New(0));
    }
    return file->lines ? (int)PyList_GET_SIZE(file->lines) : 0;
}

PyObject *source_raw_line(SourceFile *file, int line) {
    return line >= 1 && line <= source_line_count(file) ? PyList_GET_ITEM(file->lines, line - 1) : NULL;
}

const char *source_line(SourceFile *file, int line) {
    PyObject *raw = source_raw_line(file, line);
    return raw ? source_line_as_shown(raw) : NULL;
}

const char *source_line_as_shown(PyObject *raw) {
    const char *bytes = bytes_of(raw);
    return text_cut(text_escape(bytes, strcspn(bytes, "\r\n"), "\t"), 400);
}

const char *source_relative_name(PyObject *name) {
    const char *path = path_in(name);
    char folder[PATH_MAX];
    if (getcwd(folder, sizeof folder) != NULL && text_starts(path, folder) && path[strlen(folder)] == '/') {
        path += strlen(folder) + 1;
    }
    return text_escape(path, strlen(path), "");
}

/* Where the package's name starts in the path of a file that `pip install --target` has put in a folder of any name.
 * Such a folder has the package's metadata beside the package. 0 for any other file. */
static size_t find_package_start(const char *path) {
    OWNED_TEXT folder = text_copy(path);
    for (char *slash; (slash = strrchr(folder, '/')) != NULL;) {
        *slash = '\0';
        glob_t found;
        bool is_installed = strpbrk(folder, "*?[") == NULL &&
                            glob(text_format("%s-*.dist-info", folder), GLOB_NOSORT, NULL, &found) == 0;
        if (is_installed) {
            globfree(&found);
            return (size_t)(path_basename(folder) - folder);
        }
    }
    return 0;
}

const char *source_library_name(PyObject *name) {
    const char *path = path_in(name), *inside = path_from_package(path);
    SourceFile *file = inside == NULL && name != NULL && PyUnicode_Check(name) ? source_named(name) : NULL;
    if (file != NULL && !file->is_package_sought) {
        file->is_package_sought = true;
        file->package_start = file->real_path ? find_package_start(path) : 0;
    }
    inside = file != NULL && file->package_start > 0 ? path + file->package_start : inside;
    return inside ? text_escape(inside, strlen(inside), "") : NULL;
}

const char *source_short_name(PyObject *name) {
    OWNED_TEXT cell = cell_name(name);
    if (cell != NULL) {
        return text_format("%s", cell);
    }
    const char *in_library = source_library_name(name);
    return in_library ? in_library : source_relative_name(name);
}

static bool ends_with_components(const char *path, const char *tail) {
    if (path == NULL || !text_ends(path, tail)) {
        return false;
    }
    size_t start = strlen(path) - strlen(tail);
    return start == 0 || (path[start - 1] == '/' && tail[0] != '/');
}

bool source_matches(const SourceFile *file, const char *pattern, const char *real_pattern) {
    return (real_pattern != NULL && file->real_path != NULL && strcmp(real_pattern, file->real_path) == 0) ||
           ends_with_components(file->path, pattern) || ends_with_components(file->real_path, pattern);
}

bool source_is_in_module(const SourceFile *file, const char *module) {
    PyObject *name = file_of_module(field(PyImport_GetModuleDict(), module));
    if ((name != NULL && strcmp(bytes_of(name), file->path) == 0) ||
        (sources.script != NULL && strcmp(file->path, sources.script->path) == 0 && !strcmp(module, "__main__"))) {
        return true;
    }
    OWNED_TEXT path = text_copy(module);
    for (char *dot = strchr(path, '.'); dot != NULL; dot = strchr(dot, '.')) {
        *dot = '/';
    }
    if (name != NULL && !text_ends(bytes_of(name), "/__init__.py")) { /* The module is known not to be a package. */
        return ends_with_components(file->path, text_format("%s.py", path));
    }
    return ends_with_components(file->path, text_format("%s.py", path)) ||
           strstr(file->path, text_format("/%s/", path)) != NULL;
}

static void note_loaded(PyObject *name) {
    OWNED key = PyBytes_FromString(path_basename(bytes_of(name)));
    OWNED empty = PySet_New(NULL);
    PyObject *names = key && empty ? PyDict_SetDefault(sources.loaded, key, empty) : NULL;
    if (names == NULL || PySet_Add(names, name) < 0) {
        PyErr_Clear();
    }
}

/* Brings `loaded` up to date. Returns false if there is no memory for it. */
static bool index_loaded(void) {
    if (sources.loaded == NULL && (sources.loaded = PyDict_New()) == NULL) {
        PyErr_Clear();
        return false;
    }
    if (PyDict_GET_SIZE(PyImport_GetModuleDict()) != sources.modules_seen) {
        sources.modules_seen = PyDict_GET_SIZE(PyImport_GetModuleDict());
        OWNED modules = PyDict_Values(PyImport_GetModuleDict());
        FOR_EACH(module, modules) {
            PyObject *name = file_of_module(module);
            if (name != NULL) {
                note_loaded(name);
            }
        }
    }
    return true;
}

/* How surely the user means a file that matches their pattern. Libraries are full of names such as model.py. */
typedef enum { MEANT_NOT, MEANT_AS_LIBRARY, MEANT_AS_OWN, MEANT_AS_SCRIPT, MEANT_BY_PATH } Meant;

static Meant how_meant(SourceFile *file, const char *pattern, const char *real_pattern) {
    if (file == NULL || !source_matches(file, pattern, real_pattern)) {
        return MEANT_NOT;
    }
    if (real_pattern != NULL && file->real_path != NULL && strcmp(real_pattern, file->real_path) == 0) {
        return MEANT_BY_PATH;
    }
    if (file == sources.script) {
        return MEANT_AS_SCRIPT;
    }
    if (source_library_name(file->name) == NULL) {
        return MEANT_AS_OWN;
    }
    return real_pattern == NULL ? MEANT_AS_LIBRARY : MEANT_NOT;
}

SourceFile *source_find_loaded(const char *pattern, const char *real_pattern) {
    SourceFile *best = sources.script;
    Meant surest = how_meant(best, pattern, real_pattern);
    OWNED key = index_loaded() ? PyBytes_FromString(path_basename(pattern)) : NULL;
    PyObject *known = key ? PyDict_GetItem(sources.loaded, key) : NULL;
    OWNED names = known ? PySequence_List(known) : NULL;
    if (names != NULL && PyList_Sort(names) == 0) {
        FOR_EACH(name, names) {
            SourceFile *file = source_named(name);
            Meant meant = how_meant(file, pattern, real_pattern);
            if (meant > surest) {
                best = file;
                surest = meant;
            }
        }
    }
    PyErr_Clear();
    return surest == MEANT_NOT ? NULL : source_latest(best);
}

SourceFile *source_find(const char *text) {
    OWNED_TEXT real = text_ends(text, ".py") ? realpath(text, NULL) : NULL;
    SourceFile *file = source_find_loaded(text, real);
    if (file == NULL) {
        OWNED name = real ? string_from(real) : Py_XNewRef(file_of_module(field(PyImport_GetModuleDict(), text)));
        file = name ? source_named(name) : NULL;
        PyErr_Clear();
    }
    return file == NULL && sources.script != NULL && source_is_in_module(sources.script, text) ? sources.script : file;
}

PyObject *source_loaded_names(void) {
    PyObject *all = PyList_New(0);
    OWNED groups = index_loaded() ? PyDict_Values(sources.loaded) : NULL;
    FOR_EACH(names, groups) {
        if (all != NULL && PyList_SetSlice(all, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, names) < 0) {
            Py_CLEAR(all);
        }
    }
    return all;
}

void source_read_own_files(void) {
    static Py_ssize_t modules_read;
    if (modules_read == PyDict_GET_SIZE(PyImport_GetModuleDict())) {
        return;
    }
    modules_read = PyDict_GET_SIZE(PyImport_GetModuleDict());
    OWNED names = source_loaded_names();
    FOR_EACH(name, names) {
        TEXT_SCOPE;
        SourceFile *file = text_ends(bytes_of(name), ".py") && !source_library_name(name) ? source_named(name) : NULL;
        if (file != NULL) {
            (void)source_line_count(file);
        }
    }
    PyErr_Clear();
}

void source_set_script(SourceFile *file) {
    sources.script = file;
    if (index_loaded()) {
        note_loaded(file->name);
    }
}

SourceFile *source_script(void) {
    return sources.script;
}

PyObject *source_compile(PyObject *text, PyObject *name) {
    /* warnings.catch_warnings() would make the program repeat the warnings that it has already shown once. */
    OWNED filters = python_attribute("warnings", "filters");
    OWNED ignore = Py_BuildValue("(sOOOi)", "ignore", Py_None, PyExc_Warning, Py_None, 0);
    if (filters == NULL || ignore == NULL || PyList_Insert(filters, 0, ignore) < 0) {
        return NULL;
    }
    PyObject *code = call_python("builtins", "compile", "OOsii", text, name, "exec", 0, 1);
    if (PyList_GET_SIZE(filters) > 0 && PyList_GET_ITEM(filters, 0) == ignore) {
        (void)PyList_SetSlice(filters, 0, 1, NULL);
    }
    return code;
}

PyObject *source_nested_code(PyObject *code) {
    OWNED all = Py_BuildValue("[O]", code);
    FOR_EACH(outer, all) {
        PyObject *constants = ((PyCodeObject *)outer)->co_consts;
        FOR_EACH(constant, constants) {
            if (PyCode_Check(constant) && PyList_Append(all, constant) < 0) {
                return NULL;
            }
        }
    }
    return Py_XNewRef(all);
}

PyObject *source_code_objects(SourceFile *file) {
    OWNED nothing = PyUnicode_FromString("");
    OWNED text = nothing && source_line_count(file) > 0 ? PyUnicode_Join(nothing, file->lines) : NULL;
    OWNED code = text ? source_compile(text, file->name) : NULL;
    PyErr_Clear();
    return code ? source_nested_code(code) : PyList_New(0);
}

/* The offset just past the RESUME that ends a function's prologue, and past the inline cache that it has from 3.15. */
static long body_offset(PyCodeObject *code) {
    OWNED bytes = PyCode_GetCode(code);
    for (Py_ssize_t offset = 0; bytes != NULL && offset < PyBytes_GET_SIZE(bytes); offset += 2) {
        const uint8_t *unit = (const uint8_t *)PyBytes_AS_STRING(bytes) + offset;
        if (opcode_starts_body(unit[0], unit[1])) {
            return offset + (PYTHON_AT_LEAST(15) ? 4 : 2);
        }
    }
    return 0;
}

static void classify_lines(PyCodeObject *code, uint8_t *kinds, int count) {
    bool is_function = code->co_flags & CO_OPTIMIZED;
    long body = body_offset(code), first_of_body = LONG_MAX;
    OWNED ranges = list_from(PyObject_CallMethod((PyObject *)code, "co_lines", NULL));
    FOR_EACH(range, ranges) {
        long line = number_of(PyTuple_GET_ITEM(range, 2));
        if (line >= 1 && line <= count && number_of(PyTuple_GET_ITEM(range, 1)) > body) {
            kinds[line] |= is_function ? LINE_IN_FUNCTION : LINE_AT_TOP_LEVEL;
            first_of_body = Py_MIN(first_of_body, line);
        }
    }
    for (long line = code->co_firstlineno; is_function && first_of_body <= count && line < first_of_body; line++) {
        kinds[line] |= LINE_OPENS_FUNCTION;
    }
}

/* The LINE_ flags of each line, by its number. NULL if the file has no source that compiles. */
static const uint8_t *line_kinds(SourceFile *file) {
    if (file->line_kinds == NULL) {
        int count = source_line_count(file);
        uint8_t *kinds = allocate(count + 1, 1);
        OWNED codes = source_code_objects(file);
        FOR_EACH(code, codes) {
            classify_lines((PyCodeObject *)code, kinds, count);
        }
        PyErr_Clear();
        kinds[0] = length_of(codes) > 0;
        free(file->line_kinds);
        file->line_kinds = kinds;
    }
    return file->line_kinds[0] ? file->line_kinds : NULL;
}

int source_line_with_code(SourceFile *file, int line) {
    const uint8_t *kinds = line_kinds(file);
    if (kinds == NULL) {
        return line;
    }
    for (; line <= source_line_count(file); line++) {
        if ((kinds[line] & LINE_IN_FUNCTION) || kinds[line] == LINE_AT_TOP_LEVEL) {
            return line;
        }
    }
    return 0;
}

bool source_line_is_top_level(SourceFile *file, int line) {
    const uint8_t *kinds = line_kinds(file);
    return kinds != NULL && line >= 1 && line <= source_line_count(file) && kinds[line] == LINE_AT_TOP_LEVEL;
}
