#include "debugger/support/protected.h"

#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <sys/stat.h>

static PyObject *roles; /* real path -> role */

/* Files that are known by their names to be inputs, whether or not anything has read them yet. */
static const struct {
    const char *suffix, *role;
} protected_suffixes[] = {
    {".py", "the source file"},    {".pyw", "the source file"},     {".pyi", "the source file"},
    {".pyx", "the source file"},   {".ipynb", "the source file"},   {".pyc", "the compiled module"},
    {".so", "the shared library"}, {".pyz", "the zip application"}, {".slice", "the recording's slice"},
};

bool are_one_file(const char *path, const char *other) {
    struct stat first, second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* The real path, as temporary text. Unlike realpath(), this resolves the name of a file that is yet to be made. */
static const char *resolved(const char *path) {
    OWNED real = call_python("os.path", "realpath", "N", string_from(path));
    PyErr_Clear();
    return real ? bytes_of(real) : path;
}

void protect_file(const char *path, const char *role) {
    TEXT_SCOPE;
    roles = roles ? roles : PyDict_New();
    OWNED key = path && roles ? string_from(resolved(path)) : NULL;
    OWNED value = key ? string_from(role) : NULL;
    if (value != NULL && PyDict_SetItem(roles, key, value) < 0) {
        PyErr_Clear();
    }
}

void unprotect_file(const char *path, const char *role) {
    OWNED key = roles ? string_from(resolved(path)) : NULL;
    PyObject *known = key ? PyDict_GetItem(roles, key) : NULL;
    if (known != NULL && strcmp(bytes_of(known), role) == 0) {
        (void)PyDict_DelItem(roles, key);
    }
}

/* Each of the next three describes the protected file that its argument is, as temporary text, or returns NULL. */

static const char *as_input(const char *real) {
    PyObject *path, *role;
    for (Py_ssize_t position = 0; roles != NULL && PyDict_Next(roles, &position, &path, &role);) {
        if (strcmp(bytes_of(path), real) == 0 || are_one_file(bytes_of(path), real)) {
            return text_format("%s %s", text_of(role), text_of(path));
        }
    }
    return NULL;
}

static const char *as_loaded_module(const char *real) {
    OWNED modules = PyDict_Values(PyImport_GetModuleDict());
    FOR_EACH(module, modules) {
        /* From the dictionary, because a lazy module's `__getattr__` may import. */
        PyObject *names = PyModule_Check(module) ? PyModule_GetDict(module) : NULL;
        PyObject *file = field(names, "__file__");
        for (const char *path = file && PyUnicode_Check(file) ? bytes_of(file) : ""; path[0] != '\0';) {
            if (are_one_file(path, real)) {
                return text_format("the program's source %s", text_escape(path, strlen(path), ""));
            }
            /* The path of a module in an archive goes on from the archive's own. */
            const char *slash = access(path, F_OK) < 0 && errno == ENOTDIR ? strrchr(path, '/') : NULL;
            path = slash ? text_format("%.*s", (int)(slash - path), path) : "";
        }
    }
    return NULL;
}

static bool is_exported_python(const char *path) {
    char head[sizeof EXPORTED_PYTHON_OPENING] = "";
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return false;
    }
    bool is_read = fread(head, sizeof head - 1, 1, file) == 1;
    (void)fclose(file);
    return is_read && strcmp(head, EXPORTED_PYTHON_OPENING) == 0;
}

static const char *as_named_input(const char *path) {
    const char *suffix = strrchr(path, '.');
    for (size_t index = 0; suffix != NULL && index < COUNT_OF(protected_suffixes); index++) {
        if (PyOS_stricmp(suffix, protected_suffixes[index].suffix) == 0 && !is_exported_python(path)) {
            return text_format("%s %s", protected_suffixes[index].role, text_escape(path, strlen(path), ""));
        }
    }
    return NULL;
}

int check_unprotected(const char *path, const char *name) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) { /* A terminal may be both read and written. */
        return 0;
    }
    const char *real = resolved(path), *victim = as_input(real);
    if (exists) {
        victim = victim ? victim : as_loaded_module(real);
        victim = victim ? victim : as_named_input(real);
        victim = victim ? victim : as_named_input(path);
    }
    return victim ? fail("%s would write over %s; choose another name", name, victim) : 0;
}
