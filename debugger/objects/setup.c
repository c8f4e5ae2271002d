#include "debugger/objects/setup.h"

#include "debugger/code/source.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "translator/inspect.h"
#include "vm/file_roles.h"

static PyObject *load_adapters(PyObject *module, PyObject *unused) {
    TEXT_SCOPE;
    return control_load_adapters() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *enforce_checks(PyObject *module, PyObject *unused) {
    TEXT_SCOPE;
    session.enforces_checks = true;
    control_refresh();
    return load_adapters(module, NULL);
}

static PyObject *attach(PyObject *module, PyObject *unused) {
    TEXT_SCOPE;
    return control_attach() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *is_attached(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(control_is_attached());
}

static PyObject *join_notebook(PyObject *module, PyObject *arguments) {
    PyObject *write, *ask, *name_cell;
    if (!PyArg_ParseTuple(arguments, "OOO", &write, &ask, &name_cell)) {
        return NULL;
    }
    console_relay(write, ask);
    source_name_cells(name_cell);
    translator_file_label = source_cell_label;
    Py_RETURN_NONE;
}

static PyObject *short_file_name(PyObject *module, PyObject *name) {
    TEXT_SCOPE;
    return string_from(source_short_name(name));
}

static PyObject *is_installed(PyObject *module, PyObject *path) {
    TEXT_SCOPE;
    return PyBool_FromLong(path_is_installed(bytes_of(path)));
}

int setup_functions_initialize(PyObject *module) {
    static PyMethodDef functions[] = {
        {"load_adapters", load_adapters, METH_NOARGS,
         "Make the frameworks' translators targets, once they are imported."},
        {"enforce_checks", enforce_checks, METH_NOARGS,
         "Follow the frameworks' events from now on, for psdb's checks."},
        {"attach", attach, METH_NOARGS, "Start to debug this process."},
        {"is_attached", is_attached, METH_NOARGS, "Whether this process is being debugged."},
        {"join_notebook", join_notebook, METH_VARARGS, "Take the functions that write, prompt, and name a cell."},
        {"short_file_name", short_file_name, METH_O, "A path as reports show it."},
        {"is_installed", is_installed, METH_O, "Whether a path is in a folder of installed packages."},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
