#include "debugger/targets/native/inputs.h"

#include "debugger/support/pydata.h"
#include "vm/file_roles.h"

static bool changes_array(const EventRecord *event) {
    return event->source != NULL && event->grouping == GROUP_BY_CHANGE;
}

/* A new str of the variable that a guard's source starts with. */
static PyObject *variable_of(const EventRecord *event) {
    const char *source = bytes_of(event->source);
    return PyUnicode_FromStringAndSize(source, (Py_ssize_t)strcspn(source, ".["));
}

static Py_hash_t hash_of_change(const EventRecord *event) {
    OWNED change = PyTuple_Pack(2, or_none(event->old_value), or_none(event->new_value));
    return change ? PyObject_Hash(change) : -1;
}

static bool is_argument(Translation *translation, PyObject *variable) {
    const Frame *frame = translation_frame(translation);
    if (frame == NULL || PyUnicode_CompareWithASCIIString(variable, "self") == 0) {
        return false;
    }
    while (frame->caller != NULL) {
        frame = frame->caller;
    }
    PyCodeObject *code = frame->code->object;
    int starred = ((code->co_flags & CO_VARARGS) != 0) + ((code->co_flags & CO_VARKEYWORDS) != 0);
    OWNED names = PyCode_GetVarnames(code);
    OWNED parameters = names ? PyTuple_GetSlice(names, 0, code->co_argcount + code->co_kwonlyargcount + starred) : NULL;
    return parameters != NULL && PySequence_Contains(parameters, variable) > 0;
}

/* Leaves the event where it is if no line of the user's made the call. */
static void place_at_call(EventRecord *event) {
    OWNED frame = Py_XNewRef(PyEval_GetFrame());
    while (frame != NULL) {
        OWNED object = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
        const PyCodeObject *code = (PyCodeObject *)object;
        const char *path = bytes_of(code->co_filename);
        if (!path_is_library(path) && strstr(path, "/sotdb/_") == NULL) {
            Py_XSETREF(event->file, Py_NewRef(code->co_filename));
            Py_XSETREF(event->function, Py_NewRef(code->co_name));
            event_set_span(event, (Span){PyFrame_GetLineNumber((PyFrameObject *)frame), -1, -1, -1});
            return;
        }
        Py_SETREF(frame, (PyObject *)PyFrame_GetBack((PyFrameObject *)frame));
    }
}

void changed_input_explain(const ChangedInput *input, Translation *translation, EventRecord *event) {
    OWNED variable = changes_array(event) ? variable_of(event) : NULL;
    if (variable != NULL) {
        bool was_passed = is_argument(translation, variable);
        if (input->has_broken && input->cause != 0 && event_has_reason(event, input->reason) &&
            (!was_passed || PyObject_Hash(variable) == input->name)) {
            event->cause = input->cause;
            event->consequence = hash_of_change(event) != input->change;
        } else if (was_passed && !input->has_broken) {
            place_at_call(event);
        }
    }
    PyErr_Clear();
}

void changed_input_note(ChangedInput *input, const EventRecord *event) {
    input->has_broken |= event->kind != EVENT_GUARD_MISS;
    PyObject *pending = PyErr_GetRaisedException();
    OWNED variable = input->cause == 0 && changes_array(event) ? variable_of(event) : NULL;
    if (variable != NULL) {
        input->cause = event->cause;
        input->reason = reason_named(bytes_of(event->reason));
        input->name = PyObject_Hash(variable);
        input->change = hash_of_change(event);
    }
    PyErr_SetRaisedException(pending);
}
