#include "vm/generator.h"

#include "vm/objects.h"
#include "vm/operations.h"
#include "vm/recursion.h"
#include "vm/table.h"

/* An *echo* is a step of the shell in which the core runs nothing, and only answers "yielded" or "ended". The
 * executor resumes the core directly, so this is how the shell learns that the generator has started or finished. */
typedef enum { ECHO_NONE, ECHO_START, ECHO_END } Echo;

struct Generator {
    PyObject_HEAD Frame *frame; /* NULL once finished. */
    PyObject *shell;            /* Borrowed, since the shell owns the core; owned while `holds_shell`. */
    PyObject *owner;
    PyObject *value; /* The value on its way in or out through the shell. */
    PyObject *thrown;
    Echo echo;
    bool started, running, holds_shell;
    int8_t shell_state; /* The shell's state before the executor marked it as running. */
    bool dropped;       /* See Resumption. A generator hands this flag on to the one that it delegates to. */
};

GeneratorHooks generator_hooks;

static PyTypeObject core_type;
static WordTable cores; /* By the address of the shell. */

/* The recursion that it costs to run the shell as far as a method of its core. */
static const Depth shell_depth = {1, C_CALLS_PER_ENTRY + 1};

/* Where a generator says whether it is running. From 3.14 the layout of 3.13 is no longer in a public header. */
static int8_t *state_of(PyObject *shell) {
#if PYTHON_AT_LEAST(14)
    typedef struct {
        PyObject_HEAD PyObject *weak_references, *name, *qualified_name;
        _PyErr_StackItem handling;
        PyObject *finalizer;
        char flags[3];
        int8_t state;
    } Layout;
    return &((Layout *)shell)->state;
#else
    return &((PyGenObject *)shell)->gi_frame_state;
#endif
}

enum { STATE_RUNNING = PYTHON_AT_LEAST(15) ? 4 : 0 };

static void echo(Generator *generator, Echo what) {
    PyObject *pending = PyErr_GetRaisedException(), *nothing = NULL;
    PyThreadState *thread = PyThreadState_Get();
    recursion_grant(thread, shell_depth);
    Py_INCREF(generator);
    generator->echo = what;
    if (PyIter_Send(generator->shell, Py_None, &nothing) == PYGEN_ERROR) {
        /* Only a signal handler can have raised. Have the interpreter deliver Ctrl-C again. */
        if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
            PyErr_SetInterrupt();
        }
        PyErr_Clear();
    }
    generator->echo = ECHO_NONE;
    recursion_take_back(thread, shell_depth);
    Py_XDECREF(nothing);
    Py_DECREF(generator);
    PyErr_SetRaisedException(pending);
}

static void forget(Generator *generator) {
    if (table_get(&cores, (uintptr_t)generator->shell) == (uintptr_t)generator) {
        table_remove(&cores, (uintptr_t)generator->shell);
    }
}

static void release_frame(Generator *generator) {
    Frame *frame = generator->frame;
    generator->frame = NULL;
    forget(generator);
    if (frame != NULL) {
        frame_free(frame);
    }
}

PyObject *generator_new(Frame *frame, PyObject *name, PyObject *qualified_name, PyObject *owner, bool started) {
    Generator *generator = (Generator *)core_type.tp_alloc(&core_type, 0);
    if (generator == NULL) {
        if (frame != NULL) {
            frame_free(frame);
        }
        return NULL;
    }
    generator->frame = frame;
    generator->owner = Py_XNewRef(owner);
    generator->started = started;
    PyObject *shell = generator->shell = PyObject_CallOneArg(PRELUDE(generator_shell), (PyObject *)generator);
    if (shell != NULL && (PyObject_SetAttr(shell, NAME(name), name) < 0 ||
                          PyObject_SetAttr(shell, NAME(qualname), qualified_name) < 0)) {
        Py_CLEAR(shell);
    }
    if (shell != NULL && frame != NULL && !table_put(&cores, (uintptr_t)shell, (uintptr_t)generator)) {
        Py_SETREF(shell, PyErr_NoMemory());
    }
    if (shell != NULL && (frame == NULL || started)) {
        echo(generator, frame == NULL ? ECHO_END : ECHO_START);
    }
    Py_DECREF(generator);
    return shell;
}

Generator *generator_of(PyObject *object) {
    if (!PyGen_CheckExact(object)) {
        return NULL;
    }
    /* A core can outlive its shell, through `gi_frame`, and another generator can then take the address. */
#if PYTHON_AT_LEAST(12)
    PyObject *code = (PyObject *)PyGen_GetCode((PyGenObject *)object);
    Py_DECREF(code);
#else
    PyObject *code = (PyObject *)((PyGenObject *)object)->gi_code;
#endif
    return code == PyFunction_GET_CODE(PRELUDE(generator_shell)) ? (Generator *)table_get(&cores, (uintptr_t)object)
                                                                 : NULL;
}

PyObject *generator_shell(Frame *frame) {
    return ((Generator *)frame->slots[SLOT_SUBJECT])->shell;
}

Frame *generator_frame(Generator *generator) {
    return generator->frame;
}

bool generator_is_running(const Generator *generator) {
    return generator->running;
}

bool generator_has_started(const Generator *generator) {
    return generator->started;
}

bool generator_is_delegating(const Generator *generator) {
    return generator->started && frame_instruction(generator->frame)[-1].operation == OPERATION_SEND;
}

bool generator_has_cleanup(const Generator *generator) {
    return generator->started &&
           (frame_annotation(generator->frame)->handler >= 0 || generator_is_delegating(generator));
}

typedef struct {
    bool (*is_wanted)(PyObject *object, PyObject *subject);
    PyObject *subject;
    int budget;
} Search;

/* A visitproc that looks for a wanted object in iterators, and in the frames and short containers in which they keep
 * their sources. */
static int search_sources(PyObject *object, void *context) {
    enum { FEW = 8 };
    Search *search = context;
    if (search->is_wanted(object, search->subject)) {
        return 1;
    }
    bool is_short = PyDict_CheckExact(object)
                        ? PyDict_GET_SIZE(object) <= FEW
                        : (PyList_CheckExact(object) || PyTuple_CheckExact(object)) && Py_SIZE(object) <= FEW;
    bool leads_on = (is_short || PyIter_Check(object) || Py_IS_TYPE(object, &core_type)) && PyObject_IS_GC(object);
    return leads_on && --search->budget > 0 ? Py_TYPE(object)->tp_traverse(object, search_sources, search) : 0;
}

static bool needs_cleanup(PyObject *object, PyObject *unused) {
    Generator *generator = generator_of(object);
    return generator != NULL && (generator->running || generator_has_cleanup(generator));
}

static bool iterates(PyObject *object, PyObject *container) {
    return PyIter_Check(object) && referent_at(object, 0) == container;
}

enum { MOST_SOURCES = 64 };

bool iterator_wraps_cleanup(PyObject *iterator) {
    return PyIter_Check(iterator) && search_sources(iterator, &(Search){needs_cleanup, NULL, MOST_SOURCES});
}

bool iterator_draws_on(PyObject *iterator, PyObject *container) {
    return PyIter_Check(iterator) && search_sources(iterator, &(Search){iterates, container, MOST_SOURCES});
}

static Frame *activate(Generator *generator) {
    generator->started = generator->running = true;
    generator->frame->resumed = true;
    generator->frame->slots[SLOT_SUBJECT] = Py_NewRef(generator);
    return generator->frame;
}

Frame *generator_activate(Generator *generator) {
    if (!generator->started) {
        echo(generator, ECHO_START);
    }
    generator->holds_shell = true;
    Py_INCREF(generator->shell);
    /* CPython then refuses to resume the shell, which could not raise that error itself and live on. */
    generator->shell_state = *state_of(generator->shell);
    *state_of(generator->shell) = STATE_RUNNING;
    return activate(generator);
}

void generator_set_thrown(Frame *frame, PyObject *exception) {
    if (frame->handling.exc_value == NULL) {
        PyErr_SetRaisedException(exception);
        return;
    }
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception); /* This makes the handled one its context. */
    Py_DECREF(exception);
}

static void deactivate(Frame *frame, bool finished) {
    Generator *generator = (Generator *)frame->slots[SLOT_SUBJECT];
    PyObject *shell = generator->holds_shell ? generator->shell : NULL;
    frame->slots[SLOT_SUBJECT] = NULL;
    frame->caller = NULL;
    generator->running = generator->holds_shell = false;
    if (shell != NULL) {
        *state_of(shell) = generator->shell_state;
    }
    if (finished) {
        release_frame(generator);
        if (shell != NULL) {
            echo(generator, ECHO_END);
        }
    }
    Py_DECREF(generator);
    Py_XDECREF(shell);
}

void generator_suspend(Frame *frame) {
    deactivate(frame, false);
}

void generator_finish(Frame *frame) {
    deactivate(frame, true);
}

void generator_discard(Generator *generator) {
    generator_finish(generator_activate(generator));
}

/* Hands the thrown exception to the iterator of a `yield from`. Returns true if that yielded `value`. Otherwise the
 * frame is to go on, with `thrown` if one is left. */
static bool throw_into_delegate(Generator *generator) {
    Frame *frame = generator->frame;
    PyObject *delegate = frame->slots[frame->top - ITERATOR_SLOTS];
    bool closing = PyErr_GivenExceptionMatches(generator->thrown, PyExc_GeneratorExit);
    PyObject *method = PyObject_GetAttr(delegate, closing ? NAME(close) : NAME(throw));
    if (method == NULL && (closing || PyErr_ExceptionMatches(PyExc_AttributeError))) {
        if (!PyErr_ExceptionMatches(PyExc_AttributeError)) {
            PyErr_WriteUnraisable(delegate);
        }
        PyErr_Clear();
        return false;
    }
    Generator *inner = generator_of(delegate);
    if (inner != NULL) {
        inner->dropped = generator->dropped;
    } else {
        generator_hooks.before_native_cleanup(frame);
    }
    generator->running = true;
    PyThreadState *thread = PyThreadState_Get();
    Depth direct = {0, 1}; /* CPython goes to a generator's C function directly. */
    recursion_grant(thread, direct);
    PyObject *answer = method == NULL ? NULL : PyObject_Vectorcall(method, &generator->thrown, !closing, NULL);
    recursion_take_back(thread, direct);
    generator->running = false;
    Py_XDECREF(method);
    if (answer != NULL && closing) {
        Py_DECREF(answer);
        return false;
    }
    PyObject *raised = answer == NULL ? PyErr_GetRaisedException() : NULL;
    Py_SETREF(generator->thrown, raised);
    if (raised != NULL && PyErr_GivenExceptionMatches(raised, PyExc_StopIteration)) {
        PyObject *value = ((PyStopIterationObject *)raised)->value;
        Py_XSETREF(generator->value, Py_NewRef(value == NULL ? Py_None : value));
        Py_CLEAR(generator->thrown);
        frame->next = frame_instruction(frame)[-1].argument;
        frame->top -= ITERATOR_SLOTS;
        Py_DECREF(delegate);
    } else if (answer != NULL) {
        Py_XSETREF(generator->value, answer);
    }
    return answer != NULL;
}

/* Runs to the next yield (True) or to the end (False), leaving the value for take(). */
static PyObject *advance(Generator *generator) {
    if (generator->running) {
        return PyErr_Format(PyExc_ValueError, "generator already executing");
    }
    /* CPython revives an object with one reference for its finalizer. The collector holds one more. */
    generator->dropped |= generator->thrown != NULL && Py_REFCNT(generator->shell) == 1;
    if (generator->thrown != NULL && generator_is_delegating(generator) && throw_into_delegate(generator)) {
        Py_RETURN_TRUE;
    }
    PyObject *thrown = generator->thrown, *sent = generator->value;
    generator->thrown = generator->value = NULL;
    Frame *frame = generator->frame;
    if (thrown != NULL && frame_annotation(frame)->handler < 0 &&
        Py_IS_TYPE(thrown, (PyTypeObject *)PyExc_GeneratorExit)) {
        Py_XDECREF(sent);
        release_frame(generator);
        PyErr_SetRaisedException(thrown);
        return NULL;
    }
    frame->slots[frame->top++] = sent == NULL ? Py_NewRef(Py_None) : sent;
    PyObject *result = NULL;
    Resumption resumption = {generator->owner, activate(generator), thrown, generator->dropped};
    generator->dropped = false;
    RunStatus status = generator_hooks.run(&resumption, &result);
    Py_XSETREF(generator->value, result);
    return status == RUN_RAISED ? NULL : PyBool_FromLong(status == RUN_YIELDED);
}

static PyObject *core_advance(Generator *generator, PyObject *unused) {
    PyThreadState *thread = PyThreadState_Get();
    if (generator->echo != ECHO_NONE || generator->frame == NULL) {
        return PyBool_FromLong(generator->echo == ECHO_START);
    }
    if (!recursion_grant_if_safe(thread, shell_depth)) {
        return NULL;
    }
    PyObject *has_yielded = advance(generator);
    recursion_take_back(thread, shell_depth);
    return has_yielded;
}

static PyObject *core_take(Generator *generator, PyObject *unused) {
    PyObject *value = generator->value;
    generator->value = NULL;
    return value == NULL ? Py_NewRef(Py_None) : value;
}

static PyObject *core_send(Generator *generator, PyObject *value) {
    Py_XSETREF(generator->value, Py_NewRef(value));
    Py_RETURN_NONE;
}

static PyObject *core_throw(Generator *generator, PyObject *exception) {
    Py_XSETREF(generator->thrown, Py_NewRef(exception));
    Py_RETURN_NONE;
}

static int core_traverse(Generator *generator, visitproc visit, void *arg) {
    Frame *frame = generator->running ? NULL : generator->frame;
    for (int i = 0; frame != NULL && i < frame->top; i++) {
        Py_VISIT(*frame_slot(frame, i));
    }
    Py_VISIT(generator->owner);
    Py_VISIT(generator->value);
    Py_VISIT(generator->thrown);
    return 0;
}

static int core_clear(Generator *generator) {
    release_frame(generator);
    Py_CLEAR(generator->owner);
    Py_CLEAR(generator->value);
    Py_CLEAR(generator->thrown);
    return 0;
}

static void core_free(Generator *generator) {
    PyObject_GC_UnTrack(generator);
    core_clear(generator);
    core_type.tp_free(generator);
}

static PyMethodDef core_methods[] = {
    {"advance", AS_METHOD(core_advance), METH_NOARGS},
    {"take", AS_METHOD(core_take), METH_NOARGS},
    {"send", AS_METHOD(core_send), METH_O},
    {"throw", AS_METHOD(core_throw), METH_O},
    {NULL},
};

static PyTypeObject core_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sotdb.GeneratorCore",
    .tp_basicsize = sizeof(Generator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)core_free,
    .tp_traverse = (traverseproc)core_traverse,
    .tp_clear = (inquiry)core_clear,
    .tp_methods = core_methods,
};

int generators_initialize(void) {
    return PyType_Ready(&core_type);
}
