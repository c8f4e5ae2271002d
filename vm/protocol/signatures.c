/* vm/protocol/signatures.c: calls a builtin whose arguments fit its signature (see vm/protocol/builtins.h). */
#include "vm/protocol/builtins.h"

enum { FEW_ARGUMENTS = 8 };

typedef enum { FIT, UNFIT, FIT_AS_LIST } Fit;

typedef struct {
    Executor *executor;
    bool computes; /* The call only reads plain values, so variables stay variables. */
    bool logged;   /* The call changes an outside container, so what it consumes is copied for the replay. */
    bool merges;   /* The first argument is a dict with keys, to which those of another may be compared. */
} Fitting;

static Fit fit_if(bool condition) {
    return condition ? FIT : UNFIT;
}

static Fit replace(PyObject **argument, PyObject *replacement) {
    if (replacement == NULL) {
        PyErr_Clear();
        return UNFIT;
    }
    Py_SETREF(*argument, replacement);
    return FIT;
}

static bool iterates_in_c(Executor *executor, PyObject *object) {
    if (!is_container(object)) {
        return is_dictionary_view(object);
    }
    PyTypeObject *type = Py_TYPE(object);
    return class_is_frozen(type) || (wrapped_function(class_item(executor, type, NAME(iter))) != NULL &&
                                     wrapped_function(class_item(executor, type, NAME(len))) != NULL);
}

static Fit fit_items(const Fitting *fitting, PyObject *container, Plainness plainness) {
    PyObject *items = PySequence_List(container);
    bool plain = items != NULL && is_plain(fitting->executor, items, plainness, false);
    Py_XDECREF(items);
    PyErr_Clear();
    return fit_if(plain);
}

static Fit fit_iterable(const Fitting *fitting, char letter, PyObject **argument) {
    Executor *executor = fitting->executor;
    if (is_atom(*argument)) {
        pin_scalar(executor, *argument);
        return FIT;
    }
    if (is_plain_iterator(executor, *argument) && (letter == 'i' || (letter == 's' && !fitting->logged))) {
        return FIT;
    }
    if (!iterates_in_c(executor, *argument)) {
        return letter == 'i' ? UNFIT : FIT_AS_LIST;
    }
    PyObject *source = is_dictionary_view(*argument) ? referent_at(*argument, 0) : *argument;
    if (letter == 'i' && !PyTuple_Check(source) && is_outside(executor, source)) {
        return UNFIT; /* The recorder must see the iterator being made, so the prelude makes it. */
    }
    Fit fit = replace(argument, open_container(executor, *argument, letter == 'i' ? OPEN_REAL : OPEN_VIEW));
    if (fit == FIT && (letter == 'h' || letter == 'j')) {
        fit = fit_items(fitting, *argument, letter == 'h' ? PLAIN_KEY : PLAIN_VALUE);
    }
    return fit == FIT && fitting->logged ? replace(argument, PySequence_List(*argument)) : fit;
}

static bool is_of_an_atoms_kind(PyObject *object) {
    return PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object) || PyUnicode_Check(object) ||
           PyObject_CheckBuffer(object);
}

static Fit fit_argument(const Fitting *fitting, char letter, PyObject **argument) {
    Executor *executor = fitting->executor;
    switch (letter) {
    case 'v':
        return fit_if(is_plain(executor, *argument, PLAIN_VALUE, fitting->computes));
    case 't':
        return fit_if(is_plain(executor, *argument, PLAIN_TEXT, fitting->computes));
    case 'c':
        return fit_if(is_plain(executor, *argument, PLAIN_COMPARABLE, fitting->computes));
    case 'k':
        return fit_if(is_plain(executor, *argument, PLAIN_KEY, fitting->computes));
    case 'e':
        return FIT;
    case 'n':
        return fit_if(!is_of_an_atoms_kind(*argument) ||
                      is_plain(executor, *argument, PLAIN_COMPARABLE, fitting->computes));
    case 'w':
        return fit_if(is_container(*argument));
    case 'o':
    case 'r':
    case 'u':
        return replace(argument, open_container(executor, *argument, letter == 'o' ? OPEN_VIEW : OPEN_REAL));
    case 'm':
        if (!PyDict_CheckExact(*argument) || replace(argument, open_container(executor, *argument, OPEN_VIEW)) != FIT) {
            return UNFIT;
        }
        if (fitting->merges && fit_items(fitting, *argument, PLAIN_KEY) != FIT) {
            return UNFIT;
        }
        return fitting->logged ? replace(argument, PyDict_Copy(*argument)) : FIT;
    default:
        return fit_iterable(fitting, letter, argument);
    }
}

static Outcome call_with_list(Executor *executor, const Call *call, Py_ssize_t index) {
    PyObject *plan = Py_BuildValue("(On)", call->callable, index);
    if (plan == NULL) {
        return OUTCOME_RAISED;
    }
    Outcome outcome = call_with_first(executor, PRELUDE(call_with_list), plan, call);
    Py_DECREF(plan);
    return outcome;
}

static bool only_computes(const char *letter) {
    while (*letter == 'v' || *letter == 't' || *letter == 'c' || *letter == 'n' || *letter == ':') {
        letter++;
    }
    return *letter == '\0';
}

static Outcome fit_and_call(Executor *executor, const Call *call, const char *signature, PyObject **arguments) {
    size_t letters = 0;
    while (signature[letters] != '\0' && signature[letters] != ':') {
        letters++;
    }
    char keyword_letter = signature[letters] == ':' ? signature[letters + 1] : 'v';
    bool changes = call->count > 0 && (signature[0] == 'w' || signature[0] == 'u');
    Fitting fitting = {executor, only_computes(signature), changes && is_outside(executor, arguments[0]),
                       call->count > 1 && PyDict_Check(arguments[0]) && PyDict_GET_SIZE(arguments[0]) > 0};
    uint64_t looked_at = 0;
    for (Py_ssize_t i = 0; i < call_size(call); i++) {
        char letter = i < call->count ? signature[Py_MIN((size_t)i, letters - 1)] : keyword_letter;
        looked_at |= (uint64_t)(letter != 'e') << Py_MIN(i, 63);
        Fit fit = fit_argument(&fitting, letter, &arguments[i]);
        if (fit != FIT) {
            return fit == FIT_AS_LIST && i < call->count ? call_with_list(executor, call, i) : OUTCOME_DECLINED;
        }
    }
    Call fitted = {call->callable, arguments, call->count, call->keywords};
    if (changes) {
        return mutate(executor, arguments[0], NULL, &fitted);
    }
    Outcome outcome = fitting.computes ? compute(executor, &fitted) : call_looking(executor, &fitted, looked_at);
    if (outcome == OUTCOME_VALUE && signature[0] == 'r' && call->count == 1 &&
        is_plain_iterator(executor, executor->result)) {
        RECORDER(executor, iterated, &fitted, executor->result);
    }
    return outcome;
}

Outcome signature_call(Executor *executor, const Call *call, const char *signature) {
    if (signature[0] == '!') {
        if (call->count == 0 || !Py_IS_TYPE(call->arguments[0], PyDescr_TYPE(call->callable))) {
            return OUTCOME_DECLINED;
        }
        signature++;
    }
    /* `held` owns the arguments, some of which are replaced by views of them. */
    PyObject *few[FEW_ARGUMENTS];
    Py_ssize_t size = call_size(call);
    PyObject **held = size <= FEW_ARGUMENTS ? few : PyMem_Malloc(size * sizeof(PyObject *));
    if (held == NULL) {
        return outcome_of(executor, PyErr_NoMemory());
    }
    for (Py_ssize_t i = 0; i < size; i++) {
        held[i] = Py_NewRef(call->arguments[i]);
    }
    Outcome outcome = fit_and_call(executor, call, signature, held);
    while (size > 0) {
        Py_DECREF(held[--size]);
    }
    if (held != few) {
        PyMem_Free(held);
    }
    return outcome;
}
