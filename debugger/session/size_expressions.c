#include "debugger/session/size_expressions.h"

#include "debugger/session/breakpoints.h"
#include "debugger/session/expressions.h"
#include "debugger/session/state.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/journal.h"
#include "debugger/target/sizes.h"

#define SIZE_READS "sotdb._debugger.size_reads"

PyObject *expression_evaluate_with_sizes(const char *text, PyObject **array) {
    OWNED value = expression_evaluate(text);
    if (value == NULL || control_stop() == NULL) {
        return Py_XNewRef(value);
    }
    OWNED parts_text = call_python(SIZE_READS, "parts_of", "N", string_from(text));
    OWNED parts = parts_text && parts_text != Py_None ? expression_evaluate(bytes_of(parts_text)) : NULL;
    const char *type = parts ? array_symbolic_type(control_stop()->target, item_at(parts, 0)) : NULL;
    OWNED shown =
        type ? call_python(SIZE_READS, "with_symbols", "ONO", value, string_from(type), item_at(parts, 1)) : NULL;
    PyErr_Clear();
    if (array != NULL) {
        *array = type ? Py_NewRef(item_at(parts, 0)) : NULL;
    }
    return Py_NewRef(shown ? shown : value);
}

/* The expression of what `text` gives in the selected frame, or "". */
static const char *sizes_given_by(const char *text) {
    Target *target = control_stop()->target;
    OWNED value = expression_evaluate_with_sizes(text, NULL);
    const char *type = value ? array_symbolic_type(target, value) : NULL;
    PyErr_Clear();
    if (type != NULL) {
        return strchr(type, '[') ? strchr(type, '[') : "";
    }
    return value ? size_expression(target, value) : "";
}

/* Our translator gives each scalar that is computed from a size a symbol of its own. */
static bool is_in_expression(PyObject *size, const char *expression) {
    FOR_EACH(scalar, field(size, "scalars")) {
        if (text_has_symbol(expression, text_of(scalar))) {
            return true;
        }
    }
    return text_has_symbol(expression, field_text(size, "symbol"));
}

/* Whether a size of the stop's constraint is in `expression`, or has `source` or is a size of it. */
static bool is_constrained(PyObject *sizes, const char *expression, const char *source) {
    FOR_EACH(size, sizes) {
        const char *symbol = field_text(size, "symbol"), *own = field_text(size, "source");
        bool has_source =
            source != NULL && (strcmp(own, source) == 0 || text_starts(own, text_format("%s.shape[", source)));
        if (text_has_symbol(field_text(control_stop()->constraint, "symbols"), symbol) &&
            (has_source || is_in_expression(size, expression))) {
            return true;
        }
    }
    return false;
}

static bool constraint_concerns(const char *text) {
    TEXT_SCOPE;
    Stop *stop = control_stop();
    OWNED sizes = target_graph_part(stop->target, GRAPH_SIZES);
    bool concerns = is_constrained(sizes, text, text);
    TargetFrame frame;
    for (int level = 0; !concerns && stop->target->type->frame(stop->target, level, &frame) > 0; level++) {
        stop->selected = level;
        concerns = is_constrained(sizes, sizes_given_by(text), NULL);
    }
    stop->selected = 0;
    PyErr_Clear();
    return concerns;
}

PyObject *breakpoints_matching_constraint(Stop *stop) {
    Thread *thread = current_thread();
    Stop *outer = thread->stop;
    OWNED all = breakpoints_of_kind(BREAKPOINT_SIZE);
    OWNED numbers = PyList_New(0);
    thread->stop = stop;
    thread->inside++;
    FOR_EACH(number, all) {
        const Breakpoint *breakpoint = breakpoints_find(number_of(number));
        OWNED_TEXT size = breakpoint ? text_copy(breakpoint->request.name) : NULL;
        if (breakpoint != NULL && (size == NULL || constraint_concerns(size))) {
            (void)list_add(numbers, Py_NewRef(number));
        }
    }
    thread->inside--;
    thread->stop = outer;
    return length_of(numbers) > 0 ? Py_NewRef(numbers) : NULL;
}

int debugger_constraint(Target *target, long index) {
    TEXT_SCOPE;
    bool is_wanted = breakpoints_enabled_count(BREAKPOINT_SIZE) > 0 && is_heard(current_thread());
    OWNED constraints = is_wanted ? target_graph_part(target, GRAPH_CONSTRAINTS) : NULL;
    PyErr_Clear();
    Stop stop = {target, .constraint = item_at(constraints, index)};
    OWNED numbers = stop.constraint ? breakpoints_matching_constraint(&stop) : NULL;
    return numbers ? consider_stopping(&stop, (StopReason){numbers, .note = constraint_note(target, stop.constraint)})
                   : 0;
}
