#include "vm/protocol/builtins.h"

#include <string.h>

enum { ARGUMENTS_ON_THE_STACK = 12 };

Outcome call_with_first(Executor *executor, PyObject *callable, PyObject *first, const Call *rest) {
    PyObject *few[ARGUMENTS_ON_THE_STACK];
    Py_ssize_t size = call_size(rest);
    PyObject **arguments = size < ARGUMENTS_ON_THE_STACK ? few : PyMem_Malloc((size + 1) * sizeof(PyObject *));
    if (arguments == NULL) {
        return outcome_of(executor, PyErr_NoMemory());
    }
    arguments[0] = first;
    for (Py_ssize_t i = 0; i < size; i++) {
        arguments[i + 1] = rest->arguments[i];
    }
    Outcome outcome = call_object(executor, &(Call){callable, arguments, rest->count + 1, rest->keywords});
    if (arguments != few) {
        PyMem_Free(arguments);
    }
    return outcome;
}

static inline Outcome enter_function(Executor *executor, const Call *call, Code *code) {
    executor->callee = frame_for_call(executor, call, code);
    if (executor->callee != NULL) {
        return OUTCOME_FRAME;
    }
    if (PyErr_Occurred()) {
        return OUTCOME_RAISED;
    }
    /* The arguments do not fit. A function of the prelude does the work of a builtin, which words the error itself. */
    if (code->hidden && call->count > 0) {
        return executor_break(executor, REASON_UNSUPPORTED_ARGUMENT, call->arguments[0], NULL);
    }
    /* The wording depends on the defaults, which were not all read. */
    return executor_boundary(executor);
}

Outcome call_prelude(Executor *executor, const Call *call) {
    Code *code = code_of((PyCodeObject *)PyFunction_GET_CODE(call->callable));
    return code == NULL ? OUTCOME_RAISED : enter_function(executor, call, code);
}

static inline Py_ALWAYS_INLINE Outcome call_function(Executor *executor, const Call *call) {
    Code *code = code_of((PyCodeObject *)peek(executor, ACCESS_CODE, call->callable, NULL));
    if (code == NULL) {
        return OUTCOME_RAISED;
    }
    Outcome outcome = code->control == CONTROL_SUBSTITUTED ? RECORDER(executor, intercept, call) : OUTCOME_DECLINED;
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    if (code->refusal != REASON_NONE) {
        executor->pause.refused = code;
        return executor_break(executor, code->refusal, call->callable, NULL);
    }
    if (executor->frame->depth >= DEEPEST_INLINING * (code->hidden ? 2 : 1) || reaches_the_recursion_limit(executor)) {
        return executor_break(executor, REASON_CALL_DEPTH, call->callable, NULL);
    }
    if (code->entered_by != executor->recorder->serial) {
        RECORDER(executor, enter_code, code);
    }
    return enter_function(executor, call, code);
}

void discard_callee(Executor *executor) {
    frame_free(executor->callee);
    executor->callee = NULL;
}

Outcome fail_natively(Executor *executor, const Call *call) {
    PyObject *result = call_run(call);
    PyObject *exception = result == NULL ? PyErr_GetRaisedException() : NULL;
    if (exception != NULL) {
        PyException_SetTraceback(exception, Py_None);
        PyErr_SetRaisedException(exception);
    }
    return outcome_of(executor, result);
}

static PyObject *find_descriptor(const PyCFunctionObject *method) {
    PyObject *order = Py_TYPE(method->m_self)->tp_mro, *found = NULL;
    for (Py_ssize_t i = 0; found == NULL && i < PyTuple_GET_SIZE(order); i++) {
        PyObject *items = PyType_GetDict((PyTypeObject *)PyTuple_GET_ITEM(order, i));
        PyObject *candidate = PyDict_GetItemString(items, method->m_ml->ml_name);
        Py_DECREF(items);
        if (candidate != NULL && Py_IS_TYPE(candidate, &PyMethodDescr_Type) &&
            ((PyMethodDescrObject *)candidate)->d_method == method->m_ml) {
            found = candidate;
        }
    }
    return found;
}

PyObject *descriptor_of_builtin(PyObject *bound) {
    const PyCFunctionObject *method = (PyCFunctionObject *)bound;
    if (method->m_self == NULL || PyModule_CheckExact(method->m_self)) {
        return NULL;
    }
    /* The search makes a str of the name for each base. An answer is borrowed, and lives while the version does. */
    enum { ANSWER_COUNT = 256 };
    static struct {
        const PyMethodDef *definition;
        unsigned version;
        PyObject *descriptor;
    } answers[ANSWER_COUNT];
    unsigned version = class_version(Py_TYPE(method->m_self));
    size_t place = ((uintptr_t)method->m_ml / sizeof(PyMethodDef) + version) % ANSWER_COUNT;
    if (version == 0 || answers[place].version != version || answers[place].definition != method->m_ml) {
        answers[place].descriptor = find_descriptor(method);
        answers[place].definition = method->m_ml;
        answers[place].version = version;
    }
    return answers[place].descriptor;
}

Outcome call_special(Executor *executor, const Call *call) {
    if (Py_TYPE(call->callable)->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR) {
        return call_object(executor, call);
    }
    PyObject *self = call->arguments[0];
    Outcome outcome = descriptor_get(executor, call->callable, self, Py_TYPE(self), false);
    if (outcome == OUTCOME_FRAME) {
        discard_callee(executor);
        return executor_break(executor, REASON_UNSUPPORTED_OBJECT, (PyObject *)Py_TYPE(call->callable), self);
    }
    if (outcome != OUTCOME_VALUE) {
        return outcome;
    }
    PyObject *bound = executor->result;
    outcome = call_object(executor, &(Call){bound, call->arguments + 1, call->count - 1, call->keywords});
    Py_DECREF(bound);
    return outcome;
}

/* A method of a library's value, such as a dtype, depends on nothing but its arguments. */
static Outcome call_method_of_value(Executor *executor, const Call *call) {
    PyObject *name = PyDescr_NAME(call->callable);
    bool is_context = PyUnicode_Compare(name, NAME(enter)) == 0 || PyUnicode_Compare(name, NAME(exit)) == 0;
    if (is_context) {
        return OUTCOME_DECLINED;
    }
    if (is_unshared_value(executor, call->arguments[0])) {
        return RECORDER(executor, read_data, call);
    }
    return signature_call(executor, call, "c");
}

/* The handler of a slot that many types share, each under a wrapper of its own. NULL if the slot has none. */
static Handler *handler_of_slot(PyObject *name, PyObject *self) {
    if (name == NAME(getattribute)) {
        return builtin_getattribute;
    }
    if (name == NAME(setattr) || name == NAME(delattr)) {
        return builtin_generic_setattr;
    }
    if (name == NAME(next)) {
        return builtin_iterator_next;
    }
    return name == NAME(init) && PyExceptionInstance_Check(self) ? builtin_exception_init : NULL;
}

static Outcome call_descriptor(Executor *executor, const Call *call) {
    if (call->count == 0 || (PyDescr_TYPE(call->callable) != &PyBaseObject_Type &&
                             !PyObject_TypeCheck(call->arguments[0], PyDescr_TYPE(call->callable)))) {
        return call_directly(executor, call); /* The call raises TypeError. */
    }
    void *function = wrapped_function(call->callable);
    PyObject *self = call->arguments[0];
    Outcome outcome = builtin_call(executor, call);
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    /* The __iter__ of any builtin iterator. */
    if (function == (void *)PyObject_SelfIter) {
        return call->count == 1 ? outcome_borrowed(executor, self) : OUTCOME_DECLINED;
    }
    Handler *handler = function == NULL ? NULL : handler_of_slot(PyDescr_NAME(call->callable), self);
    if (handler != NULL) {
        return handler(executor, call);
    }
    return nature_of(executor, self) == NATURE_VALUE ? call_method_of_value(executor, call) : OUTCOME_DECLINED;
}

static Outcome call_instance(Executor *executor, const Call *call) {
    PyObject *method = class_item(executor, Py_TYPE(call->callable), NAME(call));
    if (method == NULL) {
        return call_directly(executor, call); /* The call raises TypeError. */
    }
    if (method == OBJECT(type_call)) {
        return class_call(executor, call);
    }
    if (Py_TYPE(method)->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR) {
        return call_with_first(executor, method, call->callable, call);
    }
    Outcome outcome = descriptor_get(executor, method, call->callable, Py_TYPE(call->callable), false);
    if (outcome == OUTCOME_FRAME) {
        discard_callee(executor);
        return OUTCOME_DECLINED;
    }
    if (outcome != OUTCOME_VALUE) {
        return outcome;
    }
    PyObject *bound = executor->result;
    if (Py_EnterRecursiveCall(" while calling a Python object")) {
        outcome = OUTCOME_RAISED;
    } else {
        outcome = call_object(executor, &(Call){bound, call->arguments, call->count, call->keywords});
        Py_LeaveRecursiveCall();
    }
    Py_DECREF(bound);
    return outcome;
}

static Py_NO_INLINE Outcome dispatch(Executor *executor, const Call *call) {
    PyObject *callable = call->callable;
    if (PyMethod_Check(callable)) {
        if (is_unknown(executor->recorder, callable)) {
            return call_with_first(executor, PyMethod_GET_FUNCTION(callable), PyMethod_GET_SELF(callable), call);
        }
        PyObject *self = read_access(executor, &(Access){ACCESS_SELF, callable});
        Outcome outcome = call_with_first(executor, peek(executor, ACCESS_FUNCTION, callable, NULL), self, call);
        Py_DECREF(self);
        return outcome;
    }
    if (Py_IS_TYPE(callable, TYPE(method_wrapper))) {
        PyObject *self = read_access(executor, &(Access){ACCESS_REFERENT, callable, .index = 1});
        Outcome outcome = call_with_first(executor, peek(executor, ACCESS_REFERENT, callable, NULL), self, call);
        Py_DECREF(self);
        return outcome;
    }
    if (is_builtin_function(callable)) {
        RECORDER(executor, pin, callable);
        PyObject *descriptor = descriptor_of_builtin(callable);
        if (descriptor != NULL) {
            return call_with_first(executor, descriptor, peek(executor, ACCESS_SELF, callable, NULL), call);
        }
    }
    Outcome outcome = RECORDER(executor, intercept, call);
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    if (PyFunction_Check(callable)) {
        return call_function(executor, call);
    }
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type)) {
        return call_descriptor(executor, call);
    }
    outcome = builtin_call(executor, call);
    return outcome != OUTCOME_DECLINED || is_builtin_function(callable) ? outcome : call_instance(executor, call);
}

/* For `type(iterator).__next__(iterator)` on one of the prelude's iterators, its own method of that name. Otherwise
 * NULL. */
static inline PyObject *method_of_prelude_iterator(const Call *call) {
    bool is_of_an_iterator = Py_IS_TYPE(call->callable, &PyWrapperDescr_Type) && call->count > 0 &&
                             PyDescr_TYPE(call->callable)->tp_iternext != NULL;
    PyObject *own = NULL;
    if (is_of_an_iterator && is_prelude_iterator(call->arguments[0])) {
        own = class_lookup(Py_TYPE(call->arguments[0]), PyDescr_NAME(call->callable), NULL);
    }
    return own != NULL && PyFunction_Check(own) ? own : NULL;
}

/* Whether the program asks for type() of one of the prelude's iterators. It is told the class of the builtin that
 * the iterator replaces; the prelude is told the real one. */
static bool asks_for_type_of_prelude_iterator(const Executor *executor, const Call *call) {
    return call->callable == (PyObject *)&PyType_Type && call->count == 1 && call->keywords == NULL &&
           is_prelude_iterator(call->arguments[0]) && !executor->frame->code->hidden;
}

Outcome call_object(Executor *executor, const Call *call) {
    if (asks_for_type_of_prelude_iterator(executor, call)) {
        return call_object(executor, CALL(OBJECT(getattr), call->arguments[0], NAME(class)));
    }
    PyObject *own = method_of_prelude_iterator(call);
    if (own != NULL) {
        return call_object(executor, &(Call){own, call->arguments, call->count, call->keywords});
    }
    if (executor->recorder == NULL) {
        return native_call(executor, call);
    }
    bool is_ordinary = PyFunction_Check(call->callable) && !*library_filter_mark(call->callable);
    Outcome outcome = is_ordinary ? call_function(executor, call) : dispatch(executor, call);
    return outcome == OUTCOME_DECLINED ? break_at_call(executor, call, REASON_UNKNOWN_FUNCTION) : outcome;
}

/* The handler of functions that only read the interpreter's state or their immutable arguments. The call becomes a
 * guard. */
Outcome builtin_query(Executor *executor, const Call *call) {
    if (call->count > 2 || call->keywords != NULL) {
        return OUTCOME_DECLINED;
    }
    Access access = {ACCESS_QUERY, call->callable};
    for (Py_ssize_t i = 0; i < call->count; i++) {
        *(i == 0 ? &access.key : &access.extra) = call->arguments[i];
        pin_scalar(executor, call->arguments[i]);
    }
    PyObject *answer = read_access(executor, &access);
    return answer == NULL ? executor_boundary(executor) : outcome_of(executor, answer);
}

Outcome builtin_consult(Executor *executor, const Call *call) {
    for (Py_ssize_t i = 1; i < call_size(call); i++) {
        if (!is_unshared_value(executor, call->arguments[i]) &&
            !is_plain(executor, call->arguments[i], PLAIN_COMPARABLE, false)) {
            return OUTCOME_DECLINED;
        }
    }
    return RECORDER(executor, consult, call);
}

/* A warning about the calling line needs only the one stand-in frame that an operation has. */
Outcome builtin_warn(Executor *executor, const Call *call) {
    bool is_simple = call->count >= 1 && call->count <= 2 && call->keywords == NULL &&
                     PyUnicode_CheckExact(call->arguments[0]) && (call->count == 1 || PyType_Check(call->arguments[1]));
    return is_simple ? RECORDER(executor, consult, call) : OUTCOME_DECLINED;
}

Outcome builtin_draw(Executor *executor, const Call *call) {
    return call->count == 1 && is_outside(executor, call->arguments[0]) ? RECORDER(executor, draw, call)
                                                                        : OUTCOME_DECLINED;
}

static bool is_in_a_variable(Executor *executor, PyObject *object) {
    for (Frame *frame = executor->frame; frame != NULL; frame = frame->caller) {
        for (int i = SLOT_FIRST_LOCAL; i < frame->top; i++) {
            if (frame->slots[i] == object && (frame->origins == NULL || frame->origins[i] == 0)) {
                return true;
            }
        }
    }
    return false;
}

/* The handler of a call of a weak reference. A segment keeps what it has read alive to its end, so the segment must
 * end here, unless the target is sure to be alive anyway. */
Outcome builtin_dereference(Executor *executor, const Call *call) {
    PyObject *target = call_run(call);
    bool is_to_an_array = target != NULL && is_array(executor, target) && is_in_a_variable(executor, target);
    Py_XDECREF(target);
    return target == NULL ? OUTCOME_RAISED : is_to_an_array ? builtin_query(executor, call) : OUTCOME_DECLINED;
}

Outcome builtin_handled_exception(Executor *executor, const Call *call) {
    executor->recorder->methods->use_handled(executor->recorder);
    PyObject *handled = PyErr_GetHandledException();
    if (handled != NULL) {
        peek(executor, ACCESS_DESCRIPTOR, handled, OBJECT(exception_traceback));
        Py_DECREF(handled);
    }
    return call_directly(executor, call);
}

/* A partial of a partial copies the inner one's fields. */
Outcome builtin_partial(Executor *executor, const Call *call) {
    bool nested = call->count > 0 && PyObject_TypeCheck(call->arguments[0], TYPE(partial));
    return nested && is_outside(executor, call->arguments[0]) ? OUTCOME_DECLINED : call_directly(executor, call);
}
