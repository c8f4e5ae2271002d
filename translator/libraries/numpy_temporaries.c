/* In `a * b + c`, NumPy writes the sum over the product, which nothing else refers to. It does so only when the
 * interpreter itself is the caller, so without this a captured expression would need one large array more. */
#include "translator/libraries/libraries.h"

#include <string.h>

enum { SMALLEST_REUSED_BYTES = 256 * 1024 }; /* NumPy's own threshold. */

typedef struct {
    OperatorId id;
    const char *function; /* The ufunc that the operator stands for. */
    const char *kinds;    /* The kinds of dtype that it preserves. */
} Reuse;

static const Reuse reuses[] = {
    {OPERATOR_ADD, "numpy.add", "iufc"},           {OPERATOR_SUBTRACT, "numpy.subtract", "iufc"},
    {OPERATOR_MULTIPLY, "numpy.multiply", "iufc"}, {OPERATOR_DIVIDE, "numpy.divide", "fc"},
    {OPERATOR_NEGATIVE, "numpy.negative", "iufc"}, {OPERATOR_AND, "numpy.bitwise_and", "biu"},
    {OPERATOR_OR, "numpy.bitwise_or", "biu"},      {OPERATOR_XOR, "numpy.bitwise_xor", "biu"},
    {OPERATOR_INVERT, "numpy.invert", "biu"},
};

/* Compares two objects and steals both. Either may be NULL. */
static bool are_equal(PyObject *left, PyObject *right) {
    bool equal = left != NULL && right != NULL && PyObject_RichCompareBool(left, right, Py_EQ) > 0;
    Py_XDECREF(left);
    Py_XDECREF(right);
    PyErr_Clear();
    return equal;
}

static bool agree_on(PyObject *left, PyObject *right, const char *name) {
    PyObject *first = PyObject_GetAttrString(left, name);
    return are_equal(first, first == NULL ? NULL : PyObject_GetAttrString(right, name));
}

static bool is_large_temporary(PyObject *operand) {
    /* NumPy's scalars cannot be referred to weakly. */
    if (Py_REFCNT(operand) != 1 || library_nature(Py_TYPE(operand)) != NATURE_ARRAY ||
        library_of_array(operand)->table != &numpy_table || !PyType_SUPPORTS_WEAKREFS(Py_TYPE(operand))) {
        return false;
    }
    PyObject *bytes = PyObject_GetAttrString(operand, "nbytes");
    bool is_large = bytes != NULL && PyLong_AsSsize_t(bytes) >= SMALLEST_REUSED_BYTES;
    Py_XDECREF(bytes);
    PyErr_Clear();
    return is_large;
}

static bool owns_its_data(PyObject *array) {
    PyObject *flags = PyObject_GetAttrString(array, "flags");
    bool owns = flags != NULL && are_equal(PyObject_GetAttrString(flags, "owndata"), Py_NewRef(Py_True)) &&
                are_equal(PyObject_GetAttrString(flags, "writeable"), Py_NewRef(Py_True));
    Py_XDECREF(flags);
    PyErr_Clear();
    return owns;
}

/* Whether the result would have the dtype and the layout of `temporary` anyway. */
static bool can_hold_the_result(const Reuse *reuse, PyObject *temporary, PyObject *other) {
    PyObject *dtype = array_dtype(temporary);
    PyObject *letter = dtype == NULL ? NULL : PyObject_GetAttrString(dtype, "kind");
    char kind = letter == NULL ? '?' : (char)PyUnicode_READ_CHAR(letter, 0);
    bool fits = letter != NULL && strchr(reuse->kinds, kind) != NULL &&
                are_equal(PyObject_GetAttrString(dtype, "isnative"), Py_NewRef(Py_True)) && owns_its_data(temporary);
    Py_XDECREF(letter);
    Py_XDECREF(dtype);
    PyErr_Clear();
    if (!fits || other == temporary) {
        return fits;
    }
    if (PyLong_CheckExact(other) || PyFloat_CheckExact(other)) {
        return kind == 'f' || kind == 'c' || (PyLong_CheckExact(other) && kind != 'b');
    }
    bool is_scalar = library_nature(Py_TYPE(other)) == NATURE_ARRAY && !PyType_SUPPORTS_WEAKREFS(Py_TYPE(other));
    bool is_alike = Py_TYPE(other) == Py_TYPE(temporary) && agree_on(temporary, other, "shape") &&
                    agree_on(temporary, other, "strides");
    return (is_scalar || is_alike) && agree_on(temporary, other, "dtype");
}

/* `plan` is (row of `reuses`, position of the temporary, ufunc). */
static PyObject *apply_reusing(PyObject *plan, PyObject *const *operands, Py_ssize_t count) {
    const Reuse *reuse = &reuses[PyLong_AsLong(PyTuple_GET_ITEM(plan, 0))];
    Py_ssize_t position = PyLong_AsSsize_t(PyTuple_GET_ITEM(plan, 1));
    PyObject *temporary = operands[position];
    if (!is_large_temporary(temporary) || !can_hold_the_result(reuse, temporary, operands[count - 1 - position])) {
        return PyObject_Vectorcall(vm_operators[reuse->id].function, operands, count, NULL);
    }
    PyObject *with_output[] = {operands[0], operands[count - 1], NULL};
    with_output[count] = temporary;
    return PyObject_Vectorcall(PyTuple_GET_ITEM(plan, 2), with_output, count + 1, NULL);
}

PyObject *numpy_reusing_temporaries(const Call *call) {
    static PyMethodDef definition = {"apply_reusing", AS_METHOD(apply_reusing), METH_FASTCALL};
    for (int row = 0; row < (int)COUNT_OF(reuses); row++) {
        for (int position = 0; vm_operators[reuses[row].id].function == call->callable && position < call->count;
             position++) {
            if (is_large_temporary(call->arguments[position])) {
                PyObject *plan = Py_BuildValue("(iiN)", row, position, object_at_path(reuses[row].function));
                PyObject *function = plan == NULL ? NULL : PyCFunction_New(&definition, plan);
                Py_XDECREF(plan);
                PyErr_Clear();
                return function;
            }
        }
    }
    return NULL;
}
