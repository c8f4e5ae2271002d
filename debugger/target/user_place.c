#include "debugger/target/user_place.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/string_view.h"
#include "vm/file_roles.h"

enum { DECORATORS_LIMIT = 8 };

static struct {
    PyObject *model_lines; /* (file, line, function) -> whether it is model code. */
    PyObject
        *library_calls; /* (file, line) -> (its cause, the latest step that broke there, where that first broke). */
} known;

/* ---- Model code ---- */

bool code_is_library(const char *file, const char *function) {
    bool is_generated = text_starts(file, "<eval_with_key>") ||
                        (strcmp(file, "<string>") == 0 && text_starts(function, "__")); /* As by `dataclass`. */
    return is_generated || path_is_library(file);
}

static StringView bare_line(SourceFile *file, long line) {
    return view_trim(view_of(bytes_of(source_raw_line(file, (int)line))));
}

static size_t indentation_of(SourceFile *file, long line) {
    return strspn(bytes_of(source_raw_line(file, (int)line)), " \t");
}

/* The line of the `def` of the function around `line`, which may also be that of a decorator; or 0. A comprehension
 * counts as part of the function that it is written in. */
static long line_of_definition(SourceFile *file, long line, const char *function) {
    if (text_ends(function, "comp>") || strcmp(function, "<genexpr>") == 0) {
        for (size_t depth = indentation_of(file, line); line > 0 && depth > 0;) {
            line--;
            if (bare_line(file, line).length > 0 && indentation_of(file, line) < depth) {
                if (view_starts(bare_line(file, line), "def ")) {
                    return line;
                }
                depth = indentation_of(file, line);
            }
        }
        return 0;
    }
    const char *opening = text_format("def %s(", function);
    for (int count = 0; count < DECORATORS_LIMIT && view_starts(bare_line(file, line), "@"); count++) {
        line++;
    }
    while (line > 0 && !view_has(bare_line(file, line), opening)) {
        line--;
    }
    return line;
}

/* A wrapper is marked with `@wraps`, or has the customary name and passes on whatever it is given. */
bool place_is_in_wrapper(const Location *place) {
    SourceFile *file = source_named(place->file);
    const char *function = bytes_of(place->function);
    bool has_source = file != NULL && place->line <= source_line_count(file);
    long definition = has_source ? line_of_definition(file, place->line, function) : 0;
    for (long line = definition - 1; line > 0 && view_starts(bare_line(file, line), "@"); line--) {
        if (view_has(bare_line(file, line), "wraps(")) {
            return true;
        }
    }
    return definition > 0 && strcmp(function, "wrapper") == 0 && view_has(bare_line(file, definition), "*args");
}

static bool is_model_code(const Location *place) {
    TEXT_SCOPE;
    known.model_lines = known.model_lines ? known.model_lines : PyDict_New();
    OWNED key = Py_BuildValue("(OlO)", or_none(place->file), place->line, or_none(place->function));
    PyObject *answer = key && known.model_lines ? PyDict_GetItem(known.model_lines, key) : Py_True;
    if (answer == NULL) {
        bool is_model = place->file != NULL && !code_is_library(bytes_of(place->file), bytes_of(place->function)) &&
                        !place_is_in_wrapper(place);
        answer = is_model ? Py_True : Py_False;
        (void)PyDict_SetItem(known.model_lines, key, answer);
    }
    PyErr_Clear();
    return answer == Py_True;
}

PyObject *model_code_for_python(PyObject *module, PyObject *arguments) {
    PyObject *file, *function;
    long line;
    if (!PyArg_ParseTuple(arguments, "UlU", &file, &line, &function)) {
        return NULL;
    }
    OWNED_AS(Location) place = location_new(file, line, function);
    return PyBool_FromLong(is_model_code(place));
}

/* ---- The Python frames that called the translator ---- */

static Location *location_of_frame(PyFrameObject *frame) {
    OWNED code = (PyObject *)PyFrame_GetCode(frame);
    const PyCodeObject *fields = (PyCodeObject *)code;
    StringView name = view_of(bytes_of(fields->co_name)), parts[PARTS_LIMIT];
    OWNED function = view_string(view_match(name, "torch_dynamo_resume_in_*_at_%", parts) ? parts[0] : name);
    return location_new(fields->co_filename, PyFrame_GetLineNumber(frame), function);
}

static bool is_our_own(PyFrameObject *frame) {
    OWNED globals = PyFrame_GetGlobals(frame);
    return view_is(view_before(view_of(field_text(globals, "__name__")), "."), "sotdb");
}

PyFrameObject *model_caller(void) {
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frame != NULL) {
        OWNED_AS(Location) place = location_of_frame(frame);
        if (!is_our_own(frame) && is_model_code(place)) {
            break;
        }
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    PyErr_Clear();
    return frame;
}

/* ---- Moving an event ---- */

static bool same_text(PyObject *left, PyObject *right) {
    return left != NULL && right != NULL && PyUnicode_Compare(left, right) == 0;
}

/* The level of the first frame of `stack` that is in the function of `place`, or -1. */
static Py_ssize_t level_of(PyObject *stack, const Location *place) {
    for (Py_ssize_t level = 0; level < length_of(stack); level++) {
        const Location *frame = AS(Location, item_at(stack, level));
        if (same_text(frame->file, place->file) && same_text(frame->function, place->function)) {
            return level;
        }
    }
    return -1;
}

static Py_ssize_t first_model_level(PyObject *stack) {
    Py_ssize_t level = 0;
    while (level < length_of(stack) && !is_model_code(AS(Location, item_at(stack, level)))) {
        level++;
    }
    return level;
}

/* That of the call which a frame being translated is making at `place`, or else just the line. */
static Span span_of_call(Target *target, const Location *place) {
    TargetFrame frame;
    for (int level = 0; target->type->frame(target, level, &frame) > 0; level++) {
        if (frame.line == place->line && same_text(frame.routine->file->name, place->file)) {
            int index = routine_find(frame.routine, frame.offset);
            if (index >= 0 && frame.routine->instructions[index].span.line == place->line) {
                return frame.routine->instructions[index].span;
            }
        }
    }
    return (Span){(int)place->line, -1, -1, -1};
}

/* A new list of the frames from `place` out, as far as they are known, and then of the nearest model code if none of
 * them is. */
static PyObject *frames_from(const Location *place, PyObject *stack, PyObject *guard_stack) {
    PyObject *frames = level_of(guard_stack, place) >= 0 ? guard_stack : stack;
    Py_ssize_t level = level_of(frames, place);
    OWNED chain = frames ? PyList_GetSlice(frames, level + 1, PY_SSIZE_T_MAX) : PyList_New(0);
    if (chain == NULL || PyList_Insert(chain, 0, (PyObject *)place) < 0) {
        return NULL;
    }
    OWNED caller = first_model_level(chain) == length_of(chain) ? (PyObject *)model_caller() : NULL;
    if (caller != NULL && list_add(chain, (PyObject *)location_of_frame((PyFrameObject *)caller)) < 0) {
        return NULL;
    }
    return Py_NewRef(chain);
}

bool event_move_to_user(Target *target, EventRecord *event, PyObject *guard_stack) {
    bool is_frameless = event->stack == NULL && event->kind != EVENT_GUARD_MISS;
    if ((event_is_at_constraint(event) || is_frameless) && guard_stack != NULL) {
        Py_XSETREF(event->stack, Py_NewRef(guard_stack));
    }
    OWNED_AS(Location) place = event_location(event);
    bool names_a_frame = event->kind == EVENT_FALLBACK && event->consequence; /* It says which function runs eagerly. */
    if (event->file == NULL || names_a_frame || is_model_code(place)) {
        /* A graph may start inside a library, after a break there, and have its guard from model code. */
        if (event->kind == EVENT_GUARD_MISS && first_model_level(event->stack) < length_of(event->stack)) {
            (void)PyList_SetSlice(event->stack, 0, first_model_level(event->stack), NULL);
        }
        PyErr_Clear();
        return false;
    }
    OWNED chain = frames_from(place, event->stack, guard_stack);
    const Location *user = AS(Location, item_at(chain, first_model_level(chain)));
    if (user != NULL) {
        Py_XSETREF(event->file, Py_NewRef(user->file));
        Py_XSETREF(event->function, Py_XNewRef(user->function));
        Py_XSETREF(event->stack, Py_NewRef(chain));
        event_set_span(event, span_of_call(target, user));
        event->at_function = false;
    }
    PyErr_Clear();
    return user != NULL;
}

const Location *event_library_entry(const EventRecord *event) {
    const Location *entry = NULL;
    FOR_EACH_AS(Location, frame, event->stack) {
        if (frame->line == event->line && same_text(frame->file, event->file)) {
            return code_is_library(bytes_of(event->file), bytes_of(event->function)) ? NULL : entry;
        }
        if (code_is_library(bytes_of(frame->file), bytes_of(frame->function))) {
            /* A module's call machinery is only the way in, so a frame beneath it that is more telling is kept. */
            entry = entry && text_ends(bytes_of(frame->file), "/nn/modules/module.py") ? entry : frame;
        } else if (entry == NULL) {
            return NULL;
        }
    }
    return NULL;
}

/* ---- One call, one cause ---- */

static PyObject *call_key(const EventRecord *event) {
    return Py_BuildValue("(OOl)", or_none(event->translator), or_none(event->file), event->line);
}

/* A new str that tells one break inside a call from the others. */
static PyObject *inner_place(const EventRecord *event) {
    Buffer lines = {0};
    buffer_format(&lines, "%s %s", bytes_of(event->reason), bytes_of(event->detail));
    FOR_EACH_AS(Location, frame, event->stack) {
        buffer_format(&lines, " %ld", frame->line);
    }
    return string_from(buffer_temporary(&lines));
}

static bool is_in_standard_library(const EventRecord *event) {
    const Location *entry = event_library_entry(event);
    return entry != NULL && !path_is_installed(bytes_of(entry->file));
}

void library_call_fold(EventRecord *event, long step) {
    OWNED key = known.library_calls && !event->consequence ? call_key(event) : NULL;
    PyObject *call = key ? PyDict_GetItem(known.library_calls, key) : NULL;
    OWNED inner = call ? inner_place(event) : NULL;
    if (inner != NULL && event->kind != EVENT_INNER_ERROR) {
        bool goes_on = number_of(item_at(call, 1)) == step && PyObject_RichCompareBool(item_at(call, 2), inner, Py_NE);
        event->consequence = event->kind == EVENT_BREAK ? goes_on : is_in_standard_library(event);
        event->cause = event->consequence ? number_of(item_at(call, 0)) : event->cause;
    }
    PyErr_Clear();
}

void library_call_note(const EventRecord *event, long step) {
    if (event->kind != EVENT_BREAK || event->consequence || event_library_entry(event) == NULL) {
        return;
    }
    known.library_calls = known.library_calls ? known.library_calls : PyDict_New();
    OWNED key = known.library_calls ? call_key(event) : NULL;
    OWNED call = key ? Py_BuildValue("(llN)", event->cause, step, inner_place(event)) : NULL;
    if (call == NULL || PyDict_SetItem(known.library_calls, key, call) < 0) {
        PyErr_Clear();
    }
}
