/* vm/references.h: references that release themselves, and walks over lists, for code that is not in a hurry. */
#pragma once

#include "vm/python.h"

static inline void release_object(PyObject **object) {
    Py_XDECREF(*object);
}

/* Declares a reference that is released when it goes out of scope. It may be NULL. */
#define OWNED __attribute__((cleanup(release_object), unused)) PyObject *

/* The length of a list or tuple; 0 for anything else, NULL included. */
static inline Py_ssize_t length_of(PyObject *items) {
    return items != NULL && (PyList_Check(items) || PyTuple_Check(items)) ? Py_SIZE(items) : 0;
}

static inline PyObject *item_at(PyObject *items, Py_ssize_t index) {
    return index >= 0 && index < length_of(items) ? PySequence_Fast_ITEMS(items)[index] : NULL;
}

/* Runs the statement that follows with `item` borrowed from each element of a list or tuple, which may be NULL. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH(item, items)                                                                                          \
    Py_ssize_t FOR_EACH_INDEX(__LINE__) = 0;                                                                           \
    for (PyObject * item; (item = item_at(items, FOR_EACH_INDEX(__LINE__))) != NULL; FOR_EACH_INDEX(__LINE__)++)
// NOLINTEND(bugprone-macro-parentheses)
#define FOR_EACH_INDEX(line) FOR_EACH_JOIN(position_, line)
#define FOR_EACH_JOIN(left, right) left##right
