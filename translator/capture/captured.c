/* translator/capture/captured.c: the callable that `sotdb.capture` returns. It passes for the one that it wraps. */
#include "translator/backends/backends.h"
#include "translator/capture/translation.h"
#include "vm/recursion.h"

#include <structmember.h>

Captured *captured_with_caches;

Cache *captured_cache(Captured *captured) {
    if (captured->cache != NULL) {
        return captured->cache;
    }
    Cache *cache = (Cache *)cache_type.tp_alloc(&cache_type, 0);
    if (cache == NULL) {
        PyErr_Clear();
        return NULL;
    }
    captured->next = captured_with_caches;
    if (captured->next != NULL) {
        captured->next->previous = captured;
    }
    captured_with_caches = captured;
    return captured->cache = cache;
}

void captured_drop_cache(Captured *captured) {
    if (captured->cache == NULL) {
        return;
    }
    *(captured->previous == NULL ? &captured_with_caches : &captured->previous->next) = captured->next;
    if (captured->next != NULL) {
        captured->next->previous = captured->previous;
    }
    captured->previous = captured->next = NULL;
    Py_CLEAR(captured->cache);
}

static PyObject *captured_call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *keywords) {
    Captured *captured = (Captured *)self;
    PyThreadState *thread = PyThreadState_Get();
    Depth entry = {0, C_CALLS_PER_ENTRY}; /* Python would call a plain function without going through C. */
    if (!recursion_grant_if_safe(thread, entry)) {
        return NULL;
    }
    PyObject *result = recursion_limit_is_near(thread)
                           ? PyObject_Vectorcall(captured->wrapped, arguments, count, keywords)
                           : translation_call(captured, arguments, count, keywords);
    recursion_take_back(thread, entry);
    return result;
}

static PyObject *captured_bind(Captured *self, PyObject *instance, PyObject *owner) {
    bool binds = instance != NULL && instance != Py_None && PyFunction_Check(self->wrapped);
    return binds ? PyMethod_New((PyObject *)self, instance) : Py_NewRef(self);
}

/* What the wrapper lacks comes from the callable: a function's __code__, a module's parameters(). */
static PyObject *captured_attribute(Captured *self, PyObject *name) {
    PyObject *value = PyObject_GenericGetAttr((PyObject *)self, name);
    if (value != NULL || !PyErr_ExceptionMatches(PyExc_AttributeError)) {
        return value;
    }
    PyErr_Clear();
    return PyObject_GetAttr(self->wrapped, name);
}

static PyObject *captured_text(Captured *self) {
    return PyUnicode_FromFormat("<captured %R>", self->wrapped);
}

/* A decorated function is pickled by name, as a plain one is. Anything else is captured afresh on loading. */
static PyObject *captured_reduce(Captured *self, PyObject *unused) {
    if (PyFunction_Check(self->wrapped)) {
        return PyObject_GetAttr((PyObject *)self, NAME(qualname));
    }
    PyObject *capture = object_at_path("sotdb.capture"), *partial = NULL;
    if (capture != NULL) {
        PyObject *options = Py_BuildValue("{sOsO}", "fullgraph", self->options.fullgraph ? Py_True : Py_False,
                                          "backend", self->options.backend != NULL ? self->options.backend : Py_None);
        partial = options == NULL ? NULL : PyObject_VectorcallDict(OBJECT(partial), &capture, 1, options);
        Py_XDECREF(options);
        Py_DECREF(capture);
    }
    return Py_BuildValue("(N(O))", partial, self->wrapped);
}

static int captured_traverse(Captured *self, visitproc visit, void *arg) {
    Py_VISIT(self->wrapped);
    Py_VISIT(self->attributes);
    Py_VISIT(self->options.backend);
    Py_VISIT(self->options.framework);
    return 0;
}

/* The callable stays, as a function's code does: the collector breaks a cycle through it at some other link. */
static int captured_clear(Captured *self) {
    captured_drop_cache(self);
    Py_CLEAR(self->attributes);
    return 0;
}

static void captured_free(Captured *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references != NULL) {
        PyObject_ClearWeakRefs((PyObject *)self);
    }
    captured_clear(self);
    Py_XDECREF(self->wrapped);
    Py_XDECREF(self->options.backend);
    Py_XDECREF(self->options.framework);
    captured_type.tp_free(self);
}

static PyMemberDef members[] = {{"__wrapped__", T_OBJECT, offsetof(Captured, wrapped), READONLY}, {NULL}};
static PyGetSetDef fields[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {NULL}};
static PyMethodDef methods[] = {{"__reduce__", AS_METHOD(captured_reduce), METH_NOARGS}, {NULL}};

PyTypeObject captured_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sotdb.Captured",
    .tp_basicsize = sizeof(Captured),
    .tp_flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(Captured, vectorcall),
    .tp_dictoffset = offsetof(Captured, attributes),
    .tp_weaklistoffset = offsetof(Captured, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = (descrgetfunc)captured_bind,
    .tp_getattro = (getattrofunc)captured_attribute,
    .tp_repr = (reprfunc)captured_text,
    .tp_traverse = (traverseproc)captured_traverse,
    .tp_clear = (inquiry)captured_clear,
    .tp_dealloc = (destructor)captured_free,
    .tp_members = members,
    .tp_getset = fields,
    .tp_methods = methods,
};

static PyObject *wrapped_by(Executor *executor, PyObject *captured) {
    return peek(executor, ACCESS_REFERENT, captured, NULL);
}

/* Inside another captured function, a captured one is inlined like any other. */
static Outcome inline_call(Executor *executor, const Call *call) {
    Call inner = {wrapped_by(executor, call->arguments[0]), call->arguments + 1, call->count - 1, call->keywords};
    return call_object(executor, &inner);
}

static Outcome inline_binding(Executor *executor, const Call *call) {
    wrapped_by(executor, call->arguments[0]);
    return call_directly(executor, call);
}

int captured_initialize(void) {
    static const BuiltinRule calling = {.handler = inline_call}, binding = {.handler = inline_binding};
    if (builtins_register_object(class_lookup(&captured_type, NAME(call), NULL), &calling) < 0) {
        return -1;
    }
    return builtins_register_object(class_lookup(&captured_type, NAME(get), NULL), &binding);
}

/* Copies an attribute of the callable that would otherwise be found on the wrapper's own class, such as __doc__. */
static int copy_attribute(const char *name, void *captured) {
    PyObject *value = PyObject_GetAttrString(((Captured *)captured)->wrapped, name);
    if (value == NULL && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        return 0;
    }
    int status = value == NULL ? -1 : PyObject_SetAttrString(captured, name, value);
    Py_XDECREF(value);
    return status;
}

PyObject *translator_capture(PyObject *callable, CaptureOptions options) {
    if (!PyCallable_Check(callable)) {
        return PyErr_Format(PyExc_TypeError, "capture() needs a callable, not %.200s", Py_TYPE(callable)->tp_name);
    }
    if (backend_choose(&options.backend) < 0 || translator_prepare() < 0) {
        return NULL;
    }
    Captured *captured = (Captured *)captured_type.tp_alloc(&captured_type, 0);
    if (captured == NULL) {
        return NULL;
    }
    captured->vectorcall = captured_call;
    captured->options = options;
    Py_XINCREF(options.backend);
    Py_XINCREF(options.framework);
    captured->wrapped = Py_NewRef(Py_IS_TYPE(callable, &captured_type) ? ((Captured *)callable)->wrapped : callable);
    if (for_each_word("__doc__ __module__", copy_attribute, captured) < 0) {
        Py_CLEAR(captured);
    }
    return (PyObject *)captured;
}
