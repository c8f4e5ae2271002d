/* debugger/commands/data.c: commands that show values. */
#include "debugger/commands/commands.h"
#include "debugger/session/expressions.h"
#include "debugger/session/session.h"
#include "debugger/session/size_expressions.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"
#include "debugger/target/show.h"

static struct {
    PyObject *displays; /* A list of (number, expression). */
    int last_display;
} displayed;

static Target *stopped_target(void) {
    return control_stop() ? control_stop()->target : NULL;
}

int run_print(const char *arguments) {
    OWNED value = arguments[0] ? expression_evaluate_with_sizes(arguments, NULL) : NULL;
    if (value == NULL) {
        return arguments[0] ? -1 : fail("the expression is missing");
    }
    say("%s\n", value_describe(stopped_target(), value, DETAIL_FULL));
    return 0;
}

static PyObject *argument_names(Routine *routine) {
    PyObject *declared = routine_local_names(routine);
    return declared ? PySequence_GetSlice(declared, 0, routine->argument_count) : NULL;
}

static int show_variables(bool arguments_only) {
    const Stop *stop = control_require_stop();
    if (stop == NULL || stop->target->type->locals == NULL) {
        return stop ? target_cannot(stop->target->type, "variables") : -1;
    }
    Target *target = stop->target;
    TargetFrame frame;
    int found = target->type->frame(target, stop->selected, &frame);
    OWNED locals = found < 0 ? NULL : target->type->locals(target, stop->selected);
    OWNED names = locals == NULL ? NULL : arguments_only && found ? argument_names(frame.routine) : PyDict_Keys(locals);
    FOR_EACH(name, names) {
        PyObject *value = PyDict_GetItem(locals, name);
        say_styled(STYLE_NAME, "%s", text_of(name));
        say(" = %s\n", value ? value_describe(target, value, DETAIL_BRIEF) : "<unbound>");
    }
    if (names != NULL && length_of(names) == 0) {
        say("No %s.\n", arguments_only ? "arguments" : "locals");
    }
    return names ? 0 : -1;
}

int run_locals(const char *arguments) {
    return show_variables(false);
}

int run_arguments(const char *arguments) {
    return show_variables(true);
}

static int show_stack(Detail detail) {
    Target *target = stopped_target();
    if (target->type->stack == NULL) {
        return target_cannot(target->type, "the operand stack");
    }
    OWNED stack = target->type->stack(target, control_stop()->selected);
    for (Py_ssize_t depth = 0; depth < length_of(stack); depth++) {
        say("  [%zd] %s\n", depth, value_describe(target, item_at(stack, length_of(stack) - 1 - depth), detail));
    }
    if (stack != NULL && length_of(stack) == 0) {
        say("The operand stack is empty.\n");
    }
    return stack ? 0 : -1;
}

int run_stack(const char *arguments) {
    TargetFrame frame;
    return control_selected_frame(&frame) < 0 ? -1 : show_stack(DETAIL_BRIEF);
}

int run_opcode(const char *arguments) {
    TargetFrame frame;
    int index = control_selected_frame(&frame) < 0 ? -1 : routine_find(frame.routine, frame.offset);
    if (index < 0) {
        return -1;
    }
    show_instruction(&frame.routine->instructions[index], true);
    return show_stack(DETAIL_TERSE);
}

/* Shows one display. Unless `always`, an expression whose names mean nothing in this frame is skipped in silence. */
static void show_display(PyObject *display, bool always) {
    OWNED value = expression_evaluate_with_sizes(bytes_of(item_at(display, 1)), NULL);
    if (value == NULL && !always && PyErr_ExceptionMatches(PyExc_NameError)) {
        PyErr_Clear();
        return;
    }
    const char *shown =
        value ? value_describe(stopped_target(), value, DETAIL_BRIEF) : text_format("<%s>", take_error());
    say("%ld: %s = %s\n", number_of(item_at(display, 0)), text_of(item_at(display, 1)), shown);
}

void show_displays(void) {
    FOR_EACH(display, displayed.displays) {
        show_display(display, false);
    }
}

int run_display(const char *arguments) {
    if (arguments[0] == '\0') {
        show_displays();
        return 0;
    }
    displayed.displays = displayed.displays ? displayed.displays : PyList_New(0);
    if (expression_check(arguments) < 0 ||
        list_add(displayed.displays, Py_BuildValue("(iN)", ++displayed.last_display, string_from(arguments))) < 0) {
        return -1;
    }
    if (control_stop() != NULL) {
        show_display(item_at(displayed.displays, length_of(displayed.displays) - 1), true);
    }
    return 0;
}

int run_undisplay(const char *arguments) {
    if (arguments[0] == '\0') {
        Py_CLEAR(displayed.displays);
    }
    while (*arguments != '\0') {
        int number;
        if (parse_number(take_word(&arguments), "the display's number", 1, &number) < 0) {
            return -1;
        }
        Py_ssize_t index = 0;
        while (index < length_of(displayed.displays) &&
               number_of(item_at(item_at(displayed.displays, index), 0)) != number) {
            index++;
        }
        if (index == length_of(displayed.displays)) {
            return fail("there is no display %d", number);
        }
        (void)PySequence_DelItem(displayed.displays, index);
    }
    return 0;
}

int run_info_display(const char *arguments) {
    FOR_EACH(display, displayed.displays) {
        say("%ld: %s\n", number_of(item_at(display, 0)), text_of(item_at(display, 1)));
    }
    if (length_of(displayed.displays) == 0) {
        say("No displays.\n");
    }
    return 0;
}
