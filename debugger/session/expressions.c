#include "debugger/session/expressions.h"

#include "debugger/session/session.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/support/text.h"

int expression_check(const char *text) {
    OWNED compiled = call_python("sotdb._debugger.expressions", "prepare", "N", string_from(text));
    if (compiled == NULL) {
        const char *cause = take_error();
        return fail("'%s' is not an expression: %s", text_cut(text, 80), cause);
    }
    return 0;
}

/* Calls a function of sotdb._debugger.expressions with the text, and the variables of the selected frame. */
static PyObject *evaluate(const char *text, const char *function) {
    Stop *stop = control_stop();
    Target *target = stop ? stop->target : NULL;
    TargetFrame frame;
    bool in_frame = target != NULL && target->type->frame(target, stop->selected, &frame) > 0;
    PyErr_Clear();
    if (in_frame && target->type->locals == NULL) {
        target_cannot(target->type, "variables");
        return NULL;
    }
    OWNED locals = target && target->type->locals ? target->type->locals(target, stop->selected) : PyDict_New();
    OWNED globals = NULL;
    if (locals != NULL && !in_frame) {
        globals = python_attribute("__main__", "__dict__");
    } else if (locals != NULL) {
        globals = target->type->globals ? target->type->globals(target, stop->selected) : PyDict_New();
    }
    if (globals == NULL) {
        return NULL;
    }
    void (*evaluating)(Target *, bool) = target ? target->type->evaluating : NULL;
    if (evaluating != NULL) {
        evaluating(target, true);
    }
    PyObject *value = call_python("sotdb._debugger.expressions", function, "NOO", string_from(text), globals, locals);
    if (evaluating != NULL) {
        PyObject *error = PyErr_GetRaisedException();
        evaluating(target, false);
        PyErr_SetRaisedException(error);
    }
    return value;
}

PyObject *expression_evaluate(const char *text) {
    return evaluate(text, "evaluate");
}

PyObject *expression_copied_arguments(const char *text) {
    return evaluate(text, "copied_arguments");
}

PyObject *expression_attribute_names(const char *dotted_name) {
    return evaluate(dotted_name, "attribute_names");
}

int expression_holds(const char *text) {
    OWNED truth = evaluate(text, "holds");
    return truth ? truth == Py_True : -1;
}
