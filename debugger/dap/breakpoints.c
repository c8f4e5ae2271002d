/* debugger/dap/breakpoints.c: the client's breakpoints, which are the breakpoint manager's own, with the same numbers.
 *
 * Each request replaces one whole *set*: the breakpoints of a file, of functions, of instructions, of variables or of
 * events. A breakpoint that is asked for again, unchanged, keeps its number, its hits and its commands. */
#include "debugger/session/breakpoints.h"
#include "debugger/dap/bytecode.h"
#include "debugger/dap/handles.h"
#include "debugger/dap/places.h"
#include "debugger/dap/requests.h"
#include "debugger/dap/server.h"
#include "debugger/session/expressions.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"

static struct {
    /* The name of a set -> {what was asked for, as a tuple -> its number}. A file's set is named by its SourceFile. */
    PyObject *sets;
    /* number -> (index in `comparisons`, count, log message or None), for breakpoints that do not stop at every hit. */
    PyObject *rules;
} requested;

/* Fills in a request from an item of the client's list. `file` is that of the set, or NULL. */
typedef int (*ItemReader)(PyObject *item, SourceFile *file, BreakpointRequest *request);

/* The set of this name, borrowed, and made on first use. */
static PyObject *set_named(const char *name) {
    requested.sets = requested.sets ? requested.sets : PyDict_New();
    OWNED key = requested.sets ? string_from(name) : NULL;
    OWNED empty = key ? PyDict_New() : NULL;
    return empty ? PyDict_SetDefault(requested.sets, key, empty) : NULL;
}

static const char *name_of_set(const SourceFile *file) {
    return text_format("file %s", file->real_path ? file->real_path : file->path);
}

static PyObject *identity_of(PyObject *item) {
    static const char *const members[] = {"line",     "name",      "instructionReference", "offset",    "dataId",
                                          "filterId", "condition", "hitCondition",         "logMessage"};
    PyObject *identity = PyTuple_New(COUNT_OF(members));
    for (size_t index = 0; identity != NULL && index < COUNT_OF(members); index++) {
        PyObject *value = field(item, members[index]);
        bool counts = value != NULL && (PyLong_Check(value) || PyUnicode_Check(value));
        PyTuple_SET_ITEM(identity, index, Py_NewRef(counts ? value : Py_None));
    }
    return identity;
}

/* ---- Hit conditions and log messages ---- */

static const struct {
    const char *sign;
    bool below, at, above;
} comparisons[] = {{"==", false, true, false},
                   {">=", false, true, true},
                   {"<=", true, true, false},
                   {">", false, false, true},
                   {"<", true, false, false},
                   {"=", false, true, false},
                   {"%"},
                   {"", false, true, true}};

static PyObject *read_rule(PyObject *item) {
    const char *text = member_text(item, "hitCondition") ? text_trim(member_text(item, "hitCondition")) : "1";
    int index = 0, count;
    while (!text_starts(text, comparisons[index].sign)) {
        index++;
    }
    if (parse_number(skip_spaces(text + strlen(comparisons[index].sign)), "", text[0] == '%', &count) < 0) {
        set_error("the hit count must be N, or N after ==, >=, >, <=, < or %%; not '%s'", text_cut(text, 80));
        return NULL;
    }
    return Py_BuildValue("(iiN)", index, count, string_from(member_text(item, "logMessage")));
}

static bool hit_counts(PyObject *rule, long hits) {
    long index = number_of(item_at(rule, 0)), count = number_of(item_at(rule, 1));
    if (comparisons[index].sign[0] == '%') {
        return hits % count == 0;
    }
    if (hits == count) {
        return comparisons[index].at;
    }
    return hits < count ? comparisons[index].below : comparisons[index].above;
}

/* The brace that closes the one at `text`, or NULL. */
static const char *closing_brace(const char *text) {
    for (int depth = 0; *text != '\0'; text++) {
        if ((depth += (*text == '{') - (*text == '}')) == 0) {
            return text;
        }
    }
    return NULL;
}

static void say_log_message(const char *message) {
    for (const char *start, *end; (start = strchr(message, '{')) != NULL && (end = closing_brace(start)) != NULL;) {
        OWNED value = expression_evaluate(text_format("%.*s", (int)(end - start - 1), start + 1));
        say("%.*s%s", (int)(start - message), message,
            value ? value_describe(control_stop()->target, value, DETAIL_BRIEF) : text_format("<%s>", take_error()));
        message = end + 1;
    }
    say("%s\n", message);
    console_flush();
}

bool breakpoint_passes(long number) {
    OWNED key = PyLong_FromLong(number);
    OWNED rule = requested.rules && key ? Py_XNewRef(PyDict_GetItem(requested.rules, key)) : NULL;
    if (field_is_true(server.launch, "noDebug") || (rule && !hit_counts(rule, breakpoints_find(number)->hits))) {
        return true;
    }
    const char *message = bytes_of(item_at(rule, 2));
    if (message[0] != '\0') {
        say_log_message(message);
    }
    return message[0] != '\0';
}

/* ---- Replacing a set ---- */

static PyObject *describe(const Breakpoint *breakpoint, SourceFile *file) {
    bool can_stop = file == NULL || !source_line_is_top_level(file, breakpoint->line);
    OWNED row = Py_BuildValue("{sisN}", "id", breakpoint->number, "verified", PyBool_FromLong(can_stop));
    if (row == NULL || (file && field_set(row, "line", PyLong_FromLong(line_to_client(breakpoint->line))) < 0) ||
        (!can_stop && field_set(row, "message",
                                string_from("this line is outside any function, and only code that is being translated "
                                            "can stop")) < 0)) {
        return NULL;
    }
    return Py_NewRef(row);
}

static Breakpoint *add(PyObject *item, SourceFile *file, ItemReader read) {
    BreakpointRequest request = {.kind = BREAKPOINT_LINE, .offset = NO_OFFSET};
    bool has_rule = member_text(item, "hitCondition") != NULL || member_text(item, "logMessage") != NULL;
    OWNED rule = has_rule ? read_rule(item) : NULL;
    if ((has_rule && rule == NULL) || read(item, file, &request) < 0) {
        return NULL;
    }
    if (field(item, "filterId") == NULL && member_text(item, "condition") != NULL) {
        request.condition = member_text(item, "condition");
    }
    Breakpoint *breakpoint = breakpoints_add(&request);
    if (breakpoint != NULL && has_rule) {
        requested.rules = requested.rules ? requested.rules : PyDict_New();
        OWNED number = requested.rules ? PyLong_FromLong(breakpoint->number) : NULL;
        if (number == NULL || PyDict_SetItem(requested.rules, number, rule) < 0) {
            breakpoints_delete(breakpoint);
            return NULL;
        }
    }
    return breakpoint;
}

/* Keeps or adds one breakpoint of the new `set`, and describes it. A refusal fails only that breakpoint's row. */
static PyObject *settle(PyObject *item, PyObject *old, PyObject *set, SourceFile *file, ItemReader read) {
    OWNED identity = identity_of(item);
    if (identity == NULL) {
        return NULL;
    }
    PyObject *known = PyDict_GetItem(set, identity);
    Breakpoint *breakpoint = breakpoints_find(number_of(known ? known : PyDict_GetItem(old, identity)));
    if (breakpoint == NULL && (breakpoint = add(item, file, read)) == NULL) {
        OWNED cause = string_from(take_error());
        return Py_BuildValue("{sOsssO}", "verified", Py_False, "reason", "failed", "message", cause);
    }
    OWNED number = PyLong_FromLong(breakpoint->number);
    return number == NULL || PyDict_SetItem(set, identity, number) < 0 ? NULL : describe(breakpoint, file);
}

static void forget(PyObject *number) {
    Breakpoint *breakpoint = breakpoints_find(number_of(number));
    if (breakpoint != NULL) {
        breakpoints_delete(breakpoint);
    }
    if (requested.rules != NULL && PyDict_DelItem(requested.rules, number) < 0) {
        PyErr_Clear();
    }
}

static PyObject *replace_set(const char *name, PyObject *items, SourceFile *file, ItemReader read) {
    if (length_of(items) > REQUEST_ITEM_LIMIT) {
        set_error("a request may set at most %d breakpoints", REQUEST_ITEM_LIMIT);
        return NULL;
    }
    PyObject *set = set_named(name);
    OWNED old = set ? PyDict_Copy(set) : NULL;
    OWNED rows = old ? PyList_New(0) : NULL;
    if (rows == NULL) {
        return NULL;
    }
    PyDict_Clear(set);
    FOR_EACH(item, items) {
        if (list_add(rows, settle(item, old, set, file, read)) < 0) {
            return NULL;
        }
    }
    OWNED previous = PyDict_Items(old);
    for (Py_ssize_t index = length_of(previous) - 1; index >= 0; index--) { /* The latest is the cheapest to delete. */
        PyObject *entry = item_at(previous, index);
        if (PyDict_GetItem(set, item_at(entry, 0)) == NULL) {
            forget(item_at(entry, 1));
        }
    }
    return previous ? Py_BuildValue("{sO}", "breakpoints", rows) : NULL;
}

/* ---- The sets ---- */

static int read_line(PyObject *item, SourceFile *file, BreakpointRequest *request) {
    request->file = file->path;
    request->line = line_from_client(field_number(item, "line"));
    return request->line < 1 ? fail("lines count from 1") : 0;
}

PyObject *answer_set_breakpoints(PyObject *arguments) {
    SourceFile *file = source_from_client(field(arguments, "source"));
    return file ? replace_set(name_of_set(file), field(arguments, "breakpoints"), file, read_line) : NULL;
}

/* A function breakpoint's name is whatever may follow `break`, so `op matmul` and `opcode CALL` too. */
static int read_function(PyObject *item, SourceFile *file, BreakpointRequest *request) {
    return breakpoint_parse_break(text_trim(bytes_of(field(item, "name"))), NULL, request);
}

PyObject *answer_set_function_breakpoints(PyObject *arguments) {
    return replace_set("functions", field(arguments, "breakpoints"), NULL, read_function);
}

static int read_instruction(PyObject *item, SourceFile *file, BreakpointRequest *request) {
    long offset;
    Routine *routine =
        address_from_client(bytes_of(field(item, "instructionReference")), member_number(item, "offset", 0), &offset);
    if (routine == NULL) {
        return -1;
    }
    const RoutineInstruction *found =
        &routine->instructions[routine_find(routine, (int)Py_MAX(Py_MIN(offset, INT_MAX), 0))];
    if (found->offset != offset) {
        return fail("%s has no instruction at offset %ld", text_of(routine->name), offset);
    }
    request->file = routine->file->path;
    request->name = bytes_of(routine->qualified_name);
    request->line = found->span.line;
    request->offset = found->offset;
    return request->line < 1 ? fail("this %s belongs to no line; break on 'opcode %s'", found->opname, found->opname)
                             : 0;
}

PyObject *answer_set_instruction_breakpoints(PyObject *arguments) {
    return replace_set("instructions", field(arguments, "breakpoints"), NULL, read_instruction);
}

static int read_variable(PyObject *item, SourceFile *file, BreakpointRequest *request) {
    return breakpoint_parse_watch(bytes_of(field(item, "dataId")), request);
}

PyObject *answer_set_data_breakpoints(PyObject *arguments) {
    return replace_set("variables", field(arguments, "breakpoints"), NULL, read_variable);
}

/* A dataId is what would follow `watch`. */
PyObject *answer_data_breakpoint_info(PyObject *arguments) {
    HandleKind kind = HANDLE_ROWS;
    long handle = member_number(arguments, "variablesReference", 0);
    PyObject *owner = handle > 0 ? handles_find(handle, "variablesReference", &kind) : NULL;
    if (handle > 0 && owner == NULL) {
        return NULL;
    }
    const char *name = field_text(arguments, "name");
    OWNED_TEXT chain = text_copy(kind == HANDLE_VALUE ? text_format("%s.%s", text_of(item_at(owner, 1)), name) : name);
    BreakpointRequest request;
    if (breakpoint_parse_watch(text_quote(chain), &request) < 0) {
        const char *cause = take_error();
        return Py_BuildValue("{sOss}", "dataId", Py_None, "description", cause);
    }
    return Py_BuildValue("{sssss[s]sO}", "dataId", chain, "description", chain, "accessTypes", "write", "canPersist",
                         Py_True);
}

/* A filter's id is what would follow `catch`, and so is its condition: a reason or a class, then `if EXPRESSION`. */
static const struct {
    const char *id, *label, *condition;
} filters[] = {
    {"BreakGraphError", "Graph breaks", "[REASON] [if EXPRESSION]"},
    {"FallbackError", "Fallbacks", "[REASON] [if EXPRESSION]"},
    {"GuardMiss", "Guard misses (recompiles)", "[REASON] [if EXPRESSION]"},
    {"InnerError", "Faults of the translator", "[REASON] [if EXPRESSION]"},
    {"Mismatch", "Wrong results, under --check", "[REASON] [if EXPRESSION]"},
    {"nan", "NaN or infinity", "if EXPRESSION"},
    {"size", "Constrained sizes", "SIZE if EXPRESSION"},
    {"exception", "Exceptions in translated code", "[CLASS] [if EXPRESSION]"},
};

PyObject *exception_filters(void) {
    OWNED rows = PyList_New(0);
    for (size_t index = 0; index < COUNT_OF(filters); index++) {
        if (list_add(rows, Py_BuildValue("{sssssOsOss}", "filter", filters[index].id, "label", filters[index].label,
                                         "default", Py_False, "supportsCondition", Py_True, "conditionDescription",
                                         filters[index].condition)) < 0) {
            return NULL;
        }
    }
    return Py_NewRef(rows);
}

static int read_filter(PyObject *item, SourceFile *file, BreakpointRequest *request) {
    const char *text = text_format("%s %s", bytes_of(field(item, "filterId")), bytes_of(field(item, "condition")));
    return breakpoint_parse_catch(text_trim(text), request);
}

PyObject *answer_set_exception_breakpoints(PyObject *arguments) {
    PyObject *plain = field(arguments, "filters"), *with_options = field(arguments, "filterOptions");
    OWNED items = plain && PyUnicode_Check(plain) ? Py_BuildValue("[{sO}]", "filterId", plain) : PyList_New(0);
    FOR_EACH(name, plain) {
        (void)list_add(items, Py_BuildValue("{sO}", "filterId", name));
    }
    FOR_EACH(item, with_options) {
        (void)list_add(items, Py_NewRef(item));
    }
    return PyErr_Occurred() ? NULL : replace_set("events", items, NULL, read_filter);
}

/* ---- Changes made by commands ---- */

static void notify(const char *reason, PyObject *breakpoint) {
    server_notify("breakpoint", Py_BuildValue("{sssN}", "reason", reason, "breakpoint", breakpoint));
}

/* Tells the client of a breakpoint that a command has set, if it is on a plain line. The client would send any other
 * back without its clauses, so those stay the console's. */
static void adopt(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    if (request->kind != BREAKPOINT_LINE || breakpoint->real_path == NULL || request->name != NULL ||
        request->offset != NO_OFFSET || request->condition != NULL || request->temporary) {
        return;
    }
    OWNED path = string_from(breakpoint->real_path);
    OWNED number = PyLong_FromLong(breakpoint->number);
    SourceFile *file = path && number ? source_named(path) : NULL;
    OWNED row = file ? describe(breakpoint, file) : NULL;
    OWNED identity = row ? identity_of(row) : NULL;
    PyObject *set = identity ? set_named(name_of_set(file)) : NULL;
    if (set != NULL && PyDict_SetDefault(set, identity, number) == number &&
        field_set(row, "source", source_describe(file)) == 0) {
        notify("new", Py_NewRef(row));
    }
}

void breakpoints_notify_changes(int last) {
    PyObject *name, *set;
    for (Py_ssize_t position = 0; requested.sets != NULL && PyDict_Next(requested.sets, &position, &name, &set);) {
        OWNED entries = PyDict_Items(set);
        FOR_EACH(entry, entries) {
            if (breakpoints_find(number_of(item_at(entry, 1))) == NULL && PyDict_DelItem(set, item_at(entry, 0)) == 0) {
                forget(item_at(entry, 1));
                notify("removed", Py_BuildValue("{sOsO}", "id", item_at(entry, 1), "verified", Py_False));
            }
        }
    }
    while (last++ < breakpoints_last_number()) {
        if (breakpoints_find(last) != NULL) {
            adopt(breakpoints_find(last));
        }
    }
    PyErr_Clear();
}
