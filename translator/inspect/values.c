/* translator/inspect/values.c: what the translator knows of a value outside any translation. */
#include "translator/graph/constants.h"
#include "translator/inspect.h"
#include "translator/libraries/libraries.h"

bool is_array_class(PyTypeObject *type) {
    return library_nature(type) == NATURE_ARRAY;
}

bool is_library_value_class(PyTypeObject *type) {
    return library_nature(type) == NATURE_VALUE;
}

PyObject *distinct_number(PyObject *number) {
    return twin_of(number);
}
