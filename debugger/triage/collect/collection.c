#include "debugger/triage/collect/collection.h"

#include "debugger/support/atomic_file.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

#include <sys/stat.h>

void collection_lack(Collection *collection, const char *what, const char *why) {
    if (PyErr_Occurred() && (why != NULL || !PyErr_ExceptionMatches(PyExc_Exception))) {
        return;
    }
    why = why ? why : take_error();
    complain("sotdb: warning: the bundle lacks %s: %s", what, why);
    (void)list_add(field(collection->manifest, "missing"),
                   Py_BuildValue("{sNsN}", "what", string_from(what), "why", string_from(why)));
}

bool collection_has(const Collection *collection, const char *name) {
    return field(collection->members, name) != NULL;
}

static void note(Collection *collection, const char *name, const char *what, PyObject *content, long long size,
                 const char *origin) {
    if (field_set(collection->members, name, Py_NewRef(content)) == 0) {
        (void)list_add(field(collection->manifest, "contents"),
                       Py_BuildValue("{sNsNsLsN}", "name", string_from(name), "what", string_from(what), "size", size,
                                     "from", string_from(origin)));
    }
}

void collection_add(Collection *collection, const char *name, const char *what, PyObject *content, const char *origin) {
    OWNED owned = content;
    OWNED bytes = content && PyUnicode_Check(content) ? PyBytes_FromString(bytes_of(content)) : Py_XNewRef(content);
    if (PyErr_Occurred() || bytes == NULL) {
        collection_lack(collection, what, NULL);
    } else {
        note(collection, name, what, bytes, PyBytes_GET_SIZE(bytes), origin);
    }
}

void collection_copy(Collection *collection, const char *name, const char *what, const char *path, const char *origin) {
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0) {
        collection_lack(collection, what, text_format("cannot read %s: %s", path, strerror(errno)));
    } else if (!S_ISREG(status.st_mode)) {
        collection_lack(collection, what, text_format("%s is not a regular file", path));
    } else {
        protect_file(path, "the input");
        OWNED content = string_from(path);
        if (content != NULL) {
            note(collection, name, what, content, status.st_size, origin);
        }
    }
}

/* Borrowed: the bytes of the member that a row of the contents names, if they are text to be masked. */
static PyObject *text_of_member(const Collection *collection, PyObject *row, TextKind *kind) {
    const char *name = bytes_of(field(row, "name"));
    PyObject *content = field(collection->members, name);
    *kind = text_starts(name, "source/") ? TEXT_IS_SOURCE : TEXT_IS_PROSE;
    return PyBytes_Check(content) && !text_ends(name, ".json") ? content : NULL;
}

int collection_mask(Collection *collection) {
    PyObject *contents = field(collection->manifest, "contents");
    TextKind kind;
    FOR_EACH(row, contents) {
        PyObject *text = text_of_member(collection, row, &kind);
        if (text != NULL) {
            secrets_learn_text((StringView){PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text)}, kind);
        }
    }
    FOR_EACH(row, contents) {
        PyObject *text = text_of_member(collection, row, &kind);
        OWNED masked = secrets_mask_string(text, kind);
        if (text != NULL && (masked == NULL || PyDict_SetItem(collection->members, field(row, "name"), masked) < 0 ||
                             field_set(row, "size", PyLong_FromSsize_t(PyBytes_GET_SIZE(masked))) < 0)) {
            return -1;
        }
    }
    return 0;
}
