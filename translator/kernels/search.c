#include "translator/kernels/search.h"

#include "translator/kernels/manifest.h"

#include <fcntl.h>

#define SEARCH_PATH "SOTDB_KERNEL_PATH"

/* The folders of the search path, as a new list of str. An empty entry does not mean the current folder, since what
 * is found there gets run. */
static PyObject *search_folders(void) {
    OWNED folders = PyList_New(0);
    const char *rest = getenv(SEARCH_PATH);
    while (folders != NULL && rest != NULL && *(rest += strspn(rest, ":")) != '\0') {
        OWNED folder = PyUnicode_DecodeFSDefaultAndSize(rest, (Py_ssize_t)strcspn(rest, ":"));
        if (folder == NULL || PyList_Append(folders, folder) < 0) {
            return NULL;
        }
        rest = strchr(rest, ':');
    }
    return Py_XNewRef(folders);
}

static bool exists(PyObject *path) {
    OWNED encoded = PyUnicode_EncodeFSDefault(path);
    PyErr_Clear();
    return encoded != NULL && access(PyBytes_AS_STRING(encoded), F_OK) == 0;
}

static bool is_json(PyObject *name) {
    OWNED answer = PyObject_CallMethod(name, "endswith", "s", ".json");
    return answer == Py_True;
}

PyObject *manifest_find(PyObject *wanted) {
    OWNED name = NULL;
    if (!PyUnicode_FSDecoder(wanted, &name)) {
        return NULL;
    }
    if (!PyUnicode_Check(wanted) || PyUnicode_FindChar(name, '/', 0, PY_SSIZE_T_MAX, 1) >= 0 ||
        (is_json(name) && exists(name))) {
        return Py_NewRef(name);
    }
    OWNED file = PyUnicode_FromFormat(is_json(name) ? "%U" : "%U.json", name);
    OWNED folders = file ? search_folders() : NULL;
    FOR_EACH(folder, folders) {
        OWNED path = PyUnicode_FromFormat("%U/%U", folder, file);
        if (path == NULL || exists(path)) {
            return Py_XNewRef(path);
        }
    }
    if (folders == NULL) {
        return NULL;
    }
    if (length_of(folders) == 0) {
        return PyErr_Format(kernel_error(), "cannot find %R: " SEARCH_PATH " is not set; set it, or give a path", file);
    }
    return PyErr_Format(kernel_error(), "%R is in none of the folders of " SEARCH_PATH ": %R", file, folders);
}

/* Whether the file starts as a shared library does. A manifest must not be able to have any other file of the user's
 * passed on as its binary. */
static bool is_a_binary(PyObject *path) {
    static const char *const marks[] = {"\177ELF", "\xCF\xFA\xED\xFE", "\xCA\xFE\xBA\xBE"};
    OWNED encoded = PyUnicode_EncodeFSDefault(path);
    int file = encoded == NULL ? -1 : open(PyBytes_AS_STRING(encoded), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char start[4];
    bool is_read = file >= 0 && pread(file, start, sizeof start, 0) == sizeof start, is_marked = false;
    for (size_t i = 0; is_read && i < COUNT_OF(marks); i++) {
        is_marked |= memcmp(start, marks[i], sizeof start) == 0;
    }
    if (file >= 0) {
        close(file);
    }
    PyErr_Clear();
    return is_marked;
}

static PyObject *find_in_file(PyObject *path, const char *kernel) {
    Manifest manifest;
    if (manifest_read(path, &manifest) < 0) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    PyObject *found = Py_NewRef(Py_None);
    for (int i = 0; i < manifest.count; i++) {
        if (PyUnicode_CompareWithASCIIString(manifest.kernels[i].name, kernel) == 0) {
            PyObject *library = is_a_binary(manifest.library) ? manifest.library : Py_None;
            Py_SETREF(found, Py_BuildValue("{sNsOsO}", "name", PyUnicode_FromFormat("%U.%s", manifest.name, kernel),
                                           "manifest", manifest.path, "library", library));
        }
    }
    manifest_clear(&manifest);
    return found;
}

/* The names in a folder, sorted. NULL, with no exception set, for a folder that cannot be read. */
static PyObject *files_in(PyObject *folder) {
    OWNED os = PyImport_ImportModule("os");
    OWNED names = os ? PyObject_CallMethod(os, "listdir", "O", folder) : NULL;
    if (names == NULL || PyList_Sort(names) < 0) {
        PyErr_Clear();
        return NULL;
    }
    return Py_NewRef(names);
}

PyObject *kernel_find(const char *name) {
    const char *dot = strrchr(name, '.');
    OWNED stem = PyUnicode_DecodeFSDefaultAndSize(name, dot == NULL ? 0 : dot - name);
    OWNED only = stem ? PyUnicode_FromFormat("%U.json", stem) : NULL;
    OWNED folders = only ? search_folders() : NULL;
    FOR_EACH(folder, folders) {
        OWNED files = files_in(folder);
        FOR_EACH(file, files) {
            if (dot != NULL ? PyUnicode_Compare(file, only) != 0 : !is_json(file)) {
                continue;
            }
            OWNED path = PyUnicode_FromFormat("%U/%U", folder, file);
            OWNED found = path ? find_in_file(path, dot != NULL ? dot + 1 : name) : NULL;
            if (found != Py_None) {
                return Py_XNewRef(found);
            }
        }
    }
    return folders ? Py_NewRef(Py_None) : NULL;
}
