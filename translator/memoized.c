#include "translator/memoized.h"

#include "translator/constants.h"
#include "vm/objects.h"
#include "vm/references.h"

enum { REMEMBERED_FUNCTIONS = 61 };

/* What a memoizing function holds for all its life. Both are borrowed. */
typedef struct {
    PyObject *answers;      /* A dict. */
    PyObject *keyword_mark; /* In a key, it comes before the keywords. */
} Memory;

typedef struct {
    PyObject *latest[2];
    Memory found;
} MemorySearch;

/* The collector is shown the entries first; then the dict, the function and the mark, which is a bare object. */
static int visit_referent(PyObject *referent, void *state) {
    MemorySearch *search = state;
    if (Py_IS_TYPE(referent, &PyBaseObject_Type) && search->latest[0] != NULL && PyDict_CheckExact(search->latest[0])) {
        search->found = (Memory){search->latest[0], referent};
    }
    search->latest[0] = search->latest[1];
    search->latest[1] = referent;
    return 0;
}

/* Finding it takes as long as there are entries, so it is remembered. */
static Memory memory_of(PyObject *function) {
    static struct {
        PyObject *reference; /* A weak one. */
        Memory memory;
    } remembered[REMEMBERED_FUNCTIONS];
    size_t place = (uintptr_t)function % REMEMBERED_FUNCTIONS;
    if (remembered[place].reference == NULL || weak_target(remembered[place].reference) != function) {
        PyObject *reference = PyWeakref_NewRef(function, NULL);
        MemorySearch search = {0};
        Py_TYPE(function)->tp_traverse(function, visit_referent, &search);
        remembered[place].memory = search.found;
        Py_XSETREF(remembered[place].reference, reference);
    }
    return remembered[place].memory;
}

/* As CPython makes it: the arguments, the mark and each keyword's name and value, and perhaps each value's class. */
static PyObject *key_of(const Call *call, PyObject *keyword_mark, bool is_typed) {
    Py_ssize_t size = call_size(call), named = size - call->count;
    if (!is_typed && size == 1 && named == 0 &&
        (PyUnicode_CheckExact(call->arguments[0]) || PyLong_CheckExact(call->arguments[0]))) {
        return Py_NewRef(call->arguments[0]);
    }
    PyObject *key = PyTuple_New(size + (named > 0 ? named + 1 : 0) + (is_typed ? size : 0));
    if (key == NULL) {
        return NULL;
    }
    PyObject **item = PySequence_Fast_ITEMS(key);
    for (Py_ssize_t i = 0; i < size; i++) {
        if (i == call->count) {
            *item++ = Py_NewRef(keyword_mark);
        }
        if (i >= call->count) {
            *item++ = Py_NewRef(PyTuple_GET_ITEM(call->keywords, i - call->count));
        }
        *item++ = Py_NewRef(call->arguments[i]);
    }
    for (Py_ssize_t i = 0; is_typed && i < size; i++) {
        *item++ = Py_NewRef(Py_TYPE(call->arguments[i]));
    }
    return key;
}

static bool has_answer(Memory memory, const Call *call, bool is_typed) {
    OWNED key = key_of(call, memory.keyword_mark, is_typed);
    return key != NULL && PyDict_Contains(memory.answers, key) > 0;
}

bool memoized_call_would_run(const Call *call) {
    if (call->count == 0 || call->callable != OBJECT(memoized_call)) {
        return false;
    }
    const Call own = {call->arguments[0], call->arguments + 1, call->count - 1, call->keywords};
    Memory memory = memory_of(own.callable);
    /* Whether it is `typed` cannot be read from it, so both kinds of key are tried. */
    bool is_remembered = memory.answers != NULL && (has_answer(memory, &own, false) || has_answer(memory, &own, true));
    PyErr_Clear();
    return !is_remembered;
}
