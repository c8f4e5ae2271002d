#include "debugger/target/target.h"

#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/support/text.h"
#include "translator/inspect.h"

enum { TARGET_TYPE_LIMIT = 16 };

static struct {
    const TargetType *types[TARGET_TYPE_LIMIT + 1];
    PyObject *placeholder_class;
} registry;

bool target_register(const TargetType *type) {
    for (int index = 0; index < TARGET_TYPE_LIMIT && registry.types[index] != type; index++) {
        if (registry.types[index] == NULL) {
            registry.types[index] = type;
            return true;
        }
    }
    return false;
}

const TargetType *target_type_at(int index) {
    return registry.types[index];
}

static int add_reasons(PyObject *rows, const char *translator, PyObject *reasons) {
    PyObject *name, *event;
    for (Py_ssize_t position = 0; reasons != NULL && PyDict_Next(reasons, &position, &name, &event);) {
        if (list_add(rows, Py_BuildValue("(sOO)", translator, event, name)) < 0) {
            return -1;
        }
    }
    return reasons == NULL ? -1 : 0;
}

PyObject *target_reasons(void) {
    OWNED rows = PyList_New(0);
    for (const TargetType **type = registry.types; rows != NULL && *type != NULL; type++) {
        OWNED reasons = (*type)->reasons ? (*type)->reasons() : PyDict_New();
        if (add_reasons(rows, (*type)->name, reasons) < 0) {
            return NULL;
        }
    }
    OWNED others = rows ? call_python("sotdb.adapters.reasons", "known", "") : NULL;
    PyObject *translator, *reasons;
    for (Py_ssize_t position = 0; others != NULL && PyDict_Next(others, &position, &translator, &reasons);) {
        if (add_reasons(rows, PyUnicode_AsUTF8(translator), reasons) < 0) {
            return NULL;
        }
    }
    return others ? Py_NewRef(rows) : NULL;
}

PyObject *target_placeholder(PyObject *text) {
    return PyObject_CallOneArg(registry.placeholder_class, text);
}

bool target_is_placeholder(PyObject *value) {
    return PyObject_TypeCheck(value, (PyTypeObject *)registry.placeholder_class);
}

int target_cannot(const TargetType *type, const char *what) {
    return fail("the %s target cannot show %s", type->name, what);
}

int target_initialize(PyObject *module) {
    registry.placeholder_class =
        PyObject_CallFunction((PyObject *)&PyType_Type, "s(O){ssss}", "Placeholder", &PyUnicode_Type, "__module__",
                              "sotdb._core", "__doc__", "Text that stands for a value which a target does not have.");
    return PyModule_AddObjectRef(module, "Placeholder", registry.placeholder_class);
}

PyObject *target_array_type(PyObject *value) {
    return array_type_text(value);
}
