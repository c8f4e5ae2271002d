#include "vm/stand_in_frame.h"

#include "vm/counting.h"
#include "vm/objects.h"
#include "vm/recursion.h"

#include <frameobject.h>

/* Once the C stack is short, only this many of the innermost frames get a stand-in. */
enum { FEW_STAND_INS = 8 };
enum { C_CALLS_PER_STAND_IN = C_CALLS_PER_ENTRY + 1 };

/* The work that this thread's innermost stand-in does when it calls back. */
typedef struct {
    const Call *call; /* NULL to do nothing. */
    Frame **frames;   /* The frames still to be given a stand-in, innermost first. */
    int frame_count;
    PyThreadState *thread;
    Depth overhead; /* What the stand-ins have cost by the time of the call, beyond the frames that they stand for. */
    PyObject *result, *exception;
} Job;

static _Thread_local Job *current_job;
static struct {
    PyObject *template;
    PyObject *callback;
} stand_ins;

PyObject *traceback_maker;

static uint8_t *write_number(uint8_t *at, unsigned value) {
    for (; value >= 64; value >>= 6) {
        *at++ = 64 | (value & 63);
    }
    *at++ = (uint8_t)value;
    return at;
}

/* A location table that gives every instruction of the template one position. */
static PyObject *location_table(Position position, int first_line) {
    enum { LONG_FORM = 0x80 | 14 << 3, UNITS_PER_ENTRY = 8 };
    uint8_t table[256], *at = table;
    int change = position.line < 0 ? 0 : position.line - first_line;
    for (int units = (int)Py_SIZE(stand_ins.template); units > 0; units -= UNITS_PER_ENTRY, change = 0) {
        *at++ = LONG_FORM | (Py_MIN(units, UNITS_PER_ENTRY) - 1);
        at = write_number(at, change < 0 ? (unsigned)-change << 1 | 1 : (unsigned)change << 1);
        at = write_number(at, Py_MAX(position.end_line - position.line, 0));
        at = write_number(at, position.column + 1);
        at = write_number(at, position.end_column + 1);
    }
    return PyBytes_FromStringAndSize((char *)table, at - table);
}

/* code.replace(**changes). Steals `changes`, a dict or NULL. */
static PyObject *replace_in(PyObject *code, PyObject *changes) {
    PyObject *replace = changes == NULL ? NULL : PyObject_GetAttrString(code, "replace");
    PyObject *replaced = replace == NULL ? NULL : PyObject_VectorcallDict(replace, NULL, 0, changes);
    Py_XDECREF(replace);
    Py_XDECREF(changes);
    return replaced;
}

/* The stand-in for one instruction, made on first use. Borrowed, or NULL with an exception set. */
static PyObject *stand_in_for(Code *code, int index) {
    Annotation *annotation = &code->annotations[index];
    if (annotation->stand_in == NULL) {
        PyCodeObject *real = code->object;
        PyObject *made =
            replace_in(stand_ins.template,
                       Py_BuildValue("{sOsOsOsisN}", "co_filename", real->co_filename, "co_name", real->co_name,
                                     "co_qualname", real->co_qualname, "co_firstlineno", real->co_firstlineno,
                                     "co_linetable", location_table(annotation->position, real->co_firstlineno)));
        if (annotation->stand_in == NULL) { /* Another thread may have run meanwhile. */
            annotation->stand_in = Py_XNewRef(made);
        }
        Py_XDECREF(made);
    }
    return annotation->stand_in;
}

static void keep_exception(Job *job) {
    Py_CLEAR(job->result);
    PyObject *exception = PyErr_GetRaisedException();
    Py_XSETREF(job->exception, exception);
}

/* PyEval_EvalCode makes a function each time, which costs as much as a tenth of a small operation. So one function is
 * kept, and lent the code and the globals for the length of a call, unless a frame that outlives the call has kept it.
 */
static inline Py_ALWAYS_INLINE PyObject *run_without_locals(PyObject *stand_in, PyObject *globals) {
    static PyFunctionObject *spare;
    PyFunctionObject *function =
        spare != NULL ? spare : (PyFunctionObject *)PyFunction_New(stand_ins.template, vm_prelude_globals);
    if (function == NULL) {
        return NULL;
    }
    spare = NULL;
    Py_SETREF(function->func_code, Py_NewRef(stand_in));
    Py_SETREF(function->func_globals, Py_NewRef(globals));
    PyObject *done = function->vectorcall((PyObject *)function, NULL, 0, NULL);
    if (Py_REFCNT(function) == 1 && spare == NULL) {
        Py_SETREF(function->func_globals, Py_NewRef(vm_prelude_globals));
        spare = function;
    } else {
        Py_DECREF(function);
    }
    return done;
}

static inline Py_ALWAYS_INLINE void run_beneath(Job *job, PyObject *stand_in, PyObject *globals, PyObject *locals) {
    Job *outer = current_job;
    current_job = job;
    PyObject *done = NULL;
    if (stand_in != NULL && locals != NULL) {
        done = locals == globals ? run_without_locals(stand_in, globals) : PyEval_EvalCode(stand_in, globals, locals);
    }
    current_job = outer;
    if (done != NULL) {
        Py_DECREF(done);
        return;
    }
    /* A signal or the recursion limit struck in the stand-in itself. The executor adds the entry for this frame. */
    keep_exception(job);
    PyTracebackObject *entry = (PyTracebackObject *)PyException_GetTraceback(job->exception);
    if (entry != NULL) {
        PyException_SetTraceback(job->exception, entry->tb_next == NULL ? Py_None : (PyObject *)entry->tb_next);
        Py_DECREF(entry);
    }
}

/* The frame's kept `locals()` dictionary, brought up to date. Before 3.13 a frame has only one, and names that
 * `exec` puts there stay. */
static PyObject *namespace_for(Frame *frame) {
    PyObject *locals = frame_locals(frame), *kept = frame->slots[SLOT_NAMESPACE];
    if (locals == NULL) {
        return NULL;
    }
    for (int i = 0; i < frame->code->local_count; i++) {
        PyObject *name = PyTuple_GET_ITEM(frame->code->local_names, i);
        if (PyDict_Contains(locals, name) == 0 && PyDict_DelItem(kept, name) < 0) {
            PyErr_Clear();
        }
    }
    Py_SETREF(locals, PyDict_Update(kept, locals) < 0 ? NULL : Py_NewRef(kept));
    return locals;
}

/* Whether the call must be given the frame's kept `locals()` dictionary. Any other call gets a copy, since
 * refreshing the kept one would keep the present values alive. */
static bool uses_the_namespace(const Call *call) {
    static const char *const names[] = {"locals", "vars", "eval", "exec", "dir"};
    for (size_t i = 0; call != NULL && PyCFunction_Check(call->callable) && i < COUNT_OF(names); i++) {
        if (strcmp(((PyCFunctionObject *)call->callable)->m_ml->ml_name, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

static void run_next_frame(Job *job) {
    Frame *frame = job->frames[--job->frame_count];
    PyObject *stand_in = stand_in_for(frame->code, frame->current);
    bool innermost = job->frame_count == 0;
    bool shares = innermost && frame->slots[SLOT_NAMESPACE] != NULL && uses_the_namespace(job->call);
    PyObject *locals = stand_in == NULL ? NULL : shares ? namespace_for(frame) : frame_locals(frame);
    Py_ssize_t size = locals == NULL ? 0 : PyDict_GET_SIZE(locals);
    run_beneath(job, stand_in, frame_globals(frame), locals);
    if (!PYTHON_AT_LEAST(13) && innermost && locals != NULL && frame->slots[SLOT_NAMESPACE] == NULL &&
        (job->result == locals || PyDict_GET_SIZE(locals) > size)) {
        frame->slots[SLOT_NAMESPACE] = Py_NewRef(locals);
    }
    Py_XDECREF(locals);
}

/* An operator comes as a function of the module `operator`, whose C code needs none of the checks of a call. */
static inline PyObject *run_job_call(const Call *call) {
    const PyCFunctionObject *function = (PyCFunctionObject *)call->callable;
    bool is_operator = Py_IS_TYPE(call->callable, &PyCFunction_Type) && call->keywords == NULL &&
                       function->m_self == ((PyCFunctionObject *)OBJECT(setitem))->m_self &&
                       function->m_ml->ml_flags == METH_FASTCALL;
    typedef PyObject *Fast(PyObject *, PyObject *const *, Py_ssize_t);
    if (!is_operator || is_supervised()) {
        return call_run_supervised(call);
    }
    return ((Fast *)(void (*)(void))function->m_ml->ml_meth)(function->m_self, call->arguments, call->count);
}

/* CPython's specialized calls of C functions count for nothing, where a call from C counts for one. */
static inline PyObject *call_at_plain_depth(const Job *job) {
    bool is_in_c = is_builtin_function(job->call->callable) || Py_IS_TYPE(job->call->callable, &PyMethodDescr_Type);
    Depth extra = {job->overhead.frames, job->overhead.c_calls + (is_in_c ? 1 : C_CALLS_PER_ENTRY)};
    recursion_grant(job->thread, extra);
    PyObject *result = run_job_call(job->call);
    recursion_take_back(job->thread, extra);
    return result;
}

static PyObject *call_back(PyObject *unused, PyObject *nothing) {
    Job *job = current_job;
    if (job == NULL) {
        return PyErr_Format(PyExc_RuntimeError, "this code object only stands in for a frame of sotdb's executor");
    }
    current_job = NULL;
    if (job->frame_count > 0) {
        run_next_frame(job);
    } else if ((job->result = job->call == NULL ? Py_NewRef(Py_None) : call_at_plain_depth(job)) == NULL) {
        keep_exception(job);
    }
    Py_RETURN_NONE;
}

static PyObject *finish(Job *job) {
    if (job->result == NULL) {
        PyErr_SetRaisedException(job->exception);
    }
    return job->result;
}

PyObject *native_call_at(Code *code, int instruction, PyObject *globals, const Call *call) {
    Job job = {.call = call, .thread = PyThreadState_Get(), .overhead = {0, C_CALLS_PER_STAND_IN}};
    run_beneath(&job, stand_in_for(code, instruction), globals, globals);
    return finish(&job);
}

/* Runs the job beneath its stand-ins. They never meet the recursion limit themselves, and the call meets it where
 * it would beneath `depth` real frames. */
static void run_beneath_frames(Job *job, int depth) {
    enum { SPARE_FRAMES = 10 };
    Depth cost = {job->frame_count + SPARE_FRAMES, job->frame_count * C_CALLS_PER_STAND_IN};
    job->overhead = (Depth){-SPARE_FRAMES - depth};
    if (!recursion_grant_if_safe(job->thread, cost)) {
        keep_exception(job);
        return;
    }
    run_next_frame(job);
    recursion_take_back(job->thread, cost);
}

/* Makes a call that counts the references to `counted` (see vm/counting.h). It gets one stand-in with no locals,
 * since a dict of the frame's locals would refer to the object too. */
static PyObject *call_with_plain_count(Frame *frame, const Call *call, PyObject *counted) {
    Py_ssize_t hidden = hide_surplus_references(frame, counted);
    Frame *visible = frame_visible(frame);
    PyObject *result = visible == NULL ? call_run_supervised(call)
                                       : native_call_at(visible->code, visible->current, frame_globals(visible), call);
    Py_SET_REFCNT(counted, Py_REFCNT(counted) + hidden);
    return result;
}

Outcome native_call(Executor *executor, const Call *call) {
    Pause *pause = &executor->pause;
    Job job = {call, .thread = executor->thread, .result = pause->early_result, .exception = pause->early_exception};
    pause->early_result = pause->early_exception = NULL;
    if (job.result != NULL || job.exception != NULL) {
        return outcome_of(executor, finish(&job));
    }
    int most = executor->frame->depth + 1;
    most = most > FEW_STAND_INS && c_stack_is_short() ? FEW_STAND_INS : most;
    if ((job.frames = PyMem_Malloc(most * sizeof(Frame *))) == NULL) {
        return outcome_of(executor, PyErr_NoMemory());
    }
    Frame *frame = frame_visible(executor->frame);
    for (; frame != NULL && job.frame_count < most; frame = frame_visible(frame->caller)) {
        job.frames[job.frame_count++] = frame;
    }
    PyObject *counted = counted_object(call);
    if (counted != NULL) {
        job.result = call_with_plain_count(executor->frame, call, counted);
    } else if (job.frame_count > 0) {
        run_beneath_frames(&job, job.frame_count + (frame == NULL ? 0 : frame->depth + 1));
    } else {
        job.result = call_run_supervised(call);
    }
    if (job.result == NULL && job.exception == NULL) {
        keep_exception(&job);
    }
    PyMem_Free(job.frames);
    return outcome_of(executor, finish(&job));
}

int native_give_way(Executor *executor) {
    Frame *frame = frame_visible(executor->frame);
    frame = frame == NULL ? executor->frame : frame;
    PyObject *done = native_call_at(frame->code, frame->current, frame_globals(frame), NULL);
    Py_XDECREF(done);
    return done == NULL ? -1 : 0;
}

/* make_traceback(next, stand_in, globals, locals) */
static PyObject *make_traceback(PyObject *unused, PyObject *const *parts, Py_ssize_t count) {
    PyCodeObject *stand_in = (PyCodeObject *)parts[1];
    PyFrameObject *frame = PyFrame_New(PyThreadState_Get(), stand_in, parts[2], parts[3]);
    if (frame == NULL) {
        return NULL;
    }
    return PyObject_CallFunction((PyObject *)&PyTraceBack_Type, "ONii", parts[0], frame, 0,
                                 PyCode_Addr2Line(stand_in, 0));
}

PyObject *traceback_for_frame(Frame *frame, PyObject *next) {
    PyObject *stand_in = stand_in_for(frame->code, frame->current);
    PyObject *locals = stand_in == NULL ? NULL : frame_locals(frame);
    if (locals == NULL) {
        return NULL;
    }
    PyObject *entry = make_traceback(NULL, (PyObject *[]){next, stand_in, frame_globals(frame), locals}, 4);
    Py_DECREF(locals);
    return entry;
}

PyObject *traceback_parts(PyObject *traceback) {
    PyTracebackObject *entry = (PyTracebackObject *)traceback;
    PyCodeObject *code = PyFrame_GetCode(entry->tb_frame);
    if (PyTuple_GET_SIZE(code->co_consts) == 0 || PyTuple_GET_ITEM(code->co_consts, 0) != stand_ins.callback) {
        Py_DECREF(code);
        return NULL;
    }
    return Py_BuildValue("(ONNN)", entry->tb_next == NULL ? Py_None : (PyObject *)entry->tb_next, code,
                         PyFrame_GetGlobals(entry->tb_frame), PyFrame_GetLocals(entry->tb_frame));
}

int stand_ins_initialize(void) {
    static PyMethodDef callback_definition = {"resume", call_back, METH_NOARGS};
    static PyMethodDef maker_definition = {"make_traceback", AS_METHOD(make_traceback), METH_FASTCALL};
    stand_ins.callback = PyCFunction_New(&callback_definition, NULL);
    traceback_maker = PyCFunction_New(&maker_definition, NULL);
    /* A call of a constant, in a form that the compiler does not warn about. Every constant becomes the callback. */
    PyObject *compiled = Py_CompileString("('callback' or 'callback')()", "<stand-in>", Py_eval_input);
    if (stand_ins.callback == NULL || traceback_maker == NULL || compiled == NULL) {
        return -1;
    }
    stand_ins.template = replace_in(compiled, Py_BuildValue("{s(O)}", "co_consts", stand_ins.callback));
    Py_DECREF(compiled);
    return stand_ins.template == NULL ? -1 : 0;
}
