#include "debugger/support/pydata.h"

#include "debugger/support/text.h"

PyObject *python_attribute(const char *module, const char *name) {
    PyObject *loaded = field(PyImport_GetModuleDict(), module);
    OWNED owner = loaded ? Py_NewRef(loaded) : PyImport_ImportModule(module);
    return owner ? PyObject_GetAttrString(owner, name) : NULL;
}

PyObject *call_python(const char *module, const char *function, const char *format, ...) {
    char tuple_format[32];
    (void)snprintf(tuple_format, sizeof tuple_format, "(%s)", format);
    va_list values;
    va_start(values, format);
    OWNED arguments = Py_VaBuildValue(tuple_format, values);
    va_end(values);
    OWNED callable = arguments ? python_attribute(module, function) : NULL;
    return callable ? PyObject_Call(callable, arguments, NULL) : NULL;
}

PyObject *list_from(PyObject *iterable) {
    OWNED owned = iterable;
    return owned ? PySequence_List(owned) : NULL;
}

int list_add(PyObject *list, PyObject *value) {
    OWNED owned = value;
    return list && owned ? PyList_Append(list, owned) : -1;
}

int field_set(PyObject *dict, const char *key, PyObject *value) {
    OWNED owned = value;
    OWNED name = dict && owned ? string_from(key) : NULL;
    return name ? PyDict_SetItem(dict, name, owned) : -1;
}

enum { REMEMBERED_FIELDS = 251 };

/* `key` as a borrowed str, from a small cache. Keys are mostly literals, and making a str costs more than the
 * lookup. */
static PyObject *name_of_field(const char *key) {
    static PyObject *names[REMEMBERED_FIELDS];
    PyObject **name = &names[(uintptr_t)key % REMEMBERED_FIELDS];
    if (*name == NULL || !PyUnicode_IS_ASCII(*name) || strcmp(PyUnicode_DATA(*name), key) != 0) {
        Py_XSETREF(*name, string_from(key));
    }
    return *name;
}

PyObject *field(PyObject *dict, const char *key) {
    OWNED name = dict && PyDict_Check(dict) ? Py_XNewRef(name_of_field(key)) : NULL;
    PyObject *value = name ? PyDict_GetItem(dict, name) : NULL;
    return value == Py_None ? NULL : value;
}

const char *field_text(PyObject *dict, const char *key) {
    return text_of(field(dict, key));
}

long number_of(PyObject *value) {
    int overflow;
    return value && PyLong_Check(value) ? PyLong_AsLongAndOverflow(value, &overflow) : -1;
}

long field_number(PyObject *dict, const char *key) {
    return number_of(field(dict, key));
}

double field_real(PyObject *dict, const char *key) {
    PyObject *value = field(dict, key);
    return value && PyFloat_Check(value) ? PyFloat_AS_DOUBLE(value) : 0.0;
}

bool field_is_true(PyObject *dict, const char *key) {
    return field(dict, key) == Py_True;
}
