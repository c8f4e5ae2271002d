#include "debugger/session/breakpoints.h"

#include "debugger/session/expressions.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

static struct {
    Breakpoint **items; /* In order of number. */
    int count, capacity;
    int last_number;
    int enabled[BREAKPOINT_KIND_COUNT];
    /* key -> the numbers of the breakpoints that have it, so that the cost of a look-up does not grow with the
     * breakpoints that it does not concern. The key is a kind and a file's basename, a function's last name or "". */
    PyObject *index;
    uint64_t generation; /* Changes with the set of line breakpoints. */
} manager = {.generation = 1};

static PyObject *index_key(BreakpointKind kind, const char *name) {
    return PyBytes_FromFormat("%d:%s", (int)kind, name);
}

/* A borrowed list of numbers, or NULL. */
static PyObject *look_up(BreakpointKind kind, const char *name) {
    OWNED key = manager.enabled[kind] > 0 ? index_key(kind, name) : NULL;
    return key ? PyDict_GetItem(manager.index, key) : NULL;
}

static const char *last_name(const char *qualified_name) {
    const char *dot = strrchr(qualified_name, '.');
    return dot ? dot + 1 : qualified_name;
}

static void index_under(const char *name, const Breakpoint *breakpoint, bool adding) {
    OWNED key = index_key(breakpoint->request.kind, name);
    OWNED number = PyLong_FromLong(breakpoint->number);
    OWNED empty = PyList_New(0);
    PyObject *numbers = key && number && empty ? PyDict_SetDefault(manager.index, key, empty) : NULL;
    if (numbers != NULL && adding) {
        (void)PyList_Append(numbers, number);
    }
    for (Py_ssize_t index = length_of(numbers) - 1; !adding && index >= 0; index--) {
        if (number_of(item_at(numbers, index)) == breakpoint->number) {
            (void)PySequence_DelItem(numbers, index);
            break;
        }
    }
    PyErr_Clear();
}

static const char *name_in_index(const BreakpointRequest *request) {
    switch (request->kind) {
    case BREAKPOINT_LINE:
        return path_basename(request->file);
    case BREAKPOINT_FUNCTION:
        return last_name(request->name);
    case BREAKPOINT_OPCODE:
        return request->name;
    default:
        return "";
    }
}

static void update_index(const Breakpoint *breakpoint, bool adding) {
    const BreakpointRequest *request = &breakpoint->request;
    const char *name = name_in_index(request);
    index_under(name, breakpoint, adding);
    if (request->kind == BREAKPOINT_LINE && breakpoint->real_path != NULL &&
        strcmp(path_basename(breakpoint->real_path), name) != 0) {
        index_under(path_basename(breakpoint->real_path), breakpoint, adding);
    }
}

static int position_of(long number) {
    int low = 0, high = manager.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (manager.items[middle]->number < number) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

Breakpoint *breakpoints_at_index(int index) {
    return index < manager.count ? manager.items[index] : NULL;
}

Breakpoint *breakpoints_find(long number) {
    Breakpoint *breakpoint = breakpoints_at_index(position_of(number));
    return breakpoint && breakpoint->number == number ? breakpoint : NULL;
}

static Breakpoint *find_enabled(PyObject *number) {
    Breakpoint *breakpoint = breakpoints_find(number_of(number));
    return breakpoint && breakpoint->enabled ? breakpoint : NULL;
}

int breakpoints_count(void) {
    return manager.count;
}

int breakpoints_last_number(void) {
    return manager.last_number;
}

int breakpoints_enabled_count(BreakpointKind kind) {
    return manager.enabled[kind];
}

void breakpoints_enable(Breakpoint *breakpoint, bool enabled) {
    manager.enabled[breakpoint->request.kind] += (int)enabled - (int)breakpoint->enabled;
    breakpoint->enabled = enabled;
    manager.generation += breakpoint->request.kind == BREAKPOINT_LINE;
    Py_CLEAR(breakpoint->snapshots);
    control_refresh();
}

int breakpoints_set_condition(Breakpoint *breakpoint, const char *condition) {
    bool given = condition != NULL && condition[0] != '\0';
    /* Such a condition could not be saved as a command. */
    if (given && strpbrk(text_trim(condition), "\r\n") != NULL) {
        return fail("a condition must be on one line");
    }
    if (given && expression_check(condition) < 0) {
        return -1;
    }
    free((char *)breakpoint->request.condition);
    breakpoint->request.condition = given ? text_copy(condition) : NULL;
    return 0;
}

static void release(Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    const char *strings[] = {request->file,  request->module,    request->name,
                             request->scope, request->condition, breakpoint->real_path};
    for (size_t index = 0; index < COUNT_OF(strings); index++) {
        free((char *)strings[index]);
    }
    Py_XDECREF(breakpoint->commands);
    Py_XDECREF(breakpoint->snapshots);
    free(breakpoint);
}

void breakpoints_delete(Breakpoint *breakpoint) {
    breakpoints_enable(breakpoint, false);
    update_index(breakpoint, false);
    int position = position_of(breakpoint->number);
    manager.count--;
    memmove(manager.items + position, manager.items + position + 1, (manager.count - position) * sizeof(Breakpoint *));
    release(breakpoint);
}

/* The file that a breakpoint names, if it is loaded or can be found as written; otherwise NULL. */
static SourceFile *known_file(const Breakpoint *breakpoint) {
    OWNED name = breakpoint->real_path ? string_from(breakpoint->real_path) : NULL;
    SourceFile *file = name ? source_named(name) : source_find_loaded(breakpoint->request.file, NULL);
    PyErr_Clear();
    return file;
}

/* An offset names one instruction, so a breakpoint that has one never moves. */
static int effective_line(const BreakpointRequest *request, SourceFile *file) {
    return request->offset == NO_OFFSET ? source_line_with_code(file, request->line) : request->line;
}

/* Whether `file` is surely the one meant. A name that only ends the path of a loaded file may be meant for another. */
static bool is_certain(const Breakpoint *breakpoint, const SourceFile *file) {
    return breakpoint->real_path != NULL || file == source_script();
}

static int check_line(Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    SourceFile *file = known_file(breakpoint);
    if (file == NULL || !is_certain(breakpoint, file)) {
        return 0;
    }
    breakpoint->line = effective_line(request, file);
    if (breakpoint->line == 0) {
        return fail("%s has no code at or after line %d; it has %s", request->file, request->line,
                    text_count(source_line_count(file), "line"));
    }
    return 0;
}

static int check_function(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    SourceFile *file = request->file ? known_file(breakpoint) : NULL;
    OWNED codes = file && is_certain(breakpoint, file) ? source_code_objects(file) : NULL;
    OWNED names = PyList_New(0);
    FOR_EACH(object, codes) {
        PyCodeObject *code = (PyCodeObject *)object;
        if (code->co_flags & CO_OPTIMIZED) {
            if (routine_is_named(code->co_qualname, request->name)) {
                return 0;
            }
            (void)list_add(names, Py_NewRef(strchr(request->name, '.') ? code->co_qualname : code->co_name));
        }
    }
    if (length_of(codes) == 0) {
        return 0;
    }
    return fail("%s defines no function '%s'%s", request->file, request->name, text_suggestion(request->name, names));
}

static char *normal_path(const char *path) {
    if (path == NULL) {
        return NULL;
    }
    OWNED expanded = call_python("os.path", "expanduser", "N", string_from(path));
    OWNED normal = expanded ? call_python("os.path", "normpath", "O", expanded) : NULL;
    PyErr_Clear();
    return text_copy(normal ? bytes_of(normal) : path);
}

Breakpoint *breakpoints_add(const BreakpointRequest *request) {
    if (manager.index == NULL && (manager.index = PyDict_New()) == NULL) {
        return NULL;
    }
    Breakpoint *breakpoint = allocate(1, sizeof *breakpoint);
    BreakpointRequest *own = &breakpoint->request;
    *own = *request;
    own->module = text_copy(request->module);
    own->name = text_copy(request->name);
    own->scope = text_copy(request->scope);
    own->condition = NULL;
    OWNED_TEXT condition = text_copy(request->condition);
    own->file = normal_path(request->file);
    breakpoint->real_path = own->file ? realpath(own->file, NULL) : NULL;
    breakpoint->line = request->line;
    if (control_attach() < 0 || breakpoints_set_condition(breakpoint, condition) < 0 ||
        (own->kind == BREAKPOINT_LINE && own->file != NULL && check_line(breakpoint) < 0) ||
        (own->kind == BREAKPOINT_FUNCTION && check_function(breakpoint) < 0)) {
        release(breakpoint);
        return NULL;
    }
    if (manager.count == manager.capacity) {
        manager.capacity = 2 * manager.capacity + 8;
        manager.items = reallocate(manager.items, manager.capacity, sizeof(Breakpoint *));
    }
    breakpoint->number = ++manager.last_number;
    manager.items[manager.count++] = breakpoint;
    update_index(breakpoint, true);
    breakpoints_enable(breakpoint, true);
    return breakpoint;
}

static bool is_like(const Breakpoint *breakpoint, const BreakpointRequest *other, const char *file, const char *real) {
    const BreakpointRequest *own = &breakpoint->request;
    if (own->kind != other->kind || own->event != other->event ||
        (own->line != other->line && breakpoint->line != other->line) ||
        (other->offset != NO_OFFSET && own->offset != other->offset) ||
        (other->name != NULL && (own->name == NULL || strcmp(own->name, other->name) != 0)) ||
        (other->module != NULL && (own->module == NULL || strcmp(own->module, other->module) != 0))) {
        return false;
    }
    SourceFile written = {.path = (char *)own->file, .real_path = breakpoint->real_path};
    SourceFile asked = {.path = (char *)file, .real_path = (char *)real};
    return file == NULL ||
           (own->file != NULL && (source_matches(&written, file, real) || source_matches(&asked, own->file, NULL)));
}

int breakpoints_delete_like(const BreakpointRequest *request) {
    OWNED_TEXT file = normal_path(request->file);
    OWNED_TEXT real = file ? realpath(file, NULL) : NULL;
    int before = manager.count;
    for (int index = manager.count - 1; index >= 0; index--) {
        if (is_like(manager.items[index], request, file, real)) {
            breakpoints_delete(manager.items[index]);
        }
    }
    return before - manager.count;
}

bool breakpoint_is_pending(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    if (breakpoint->placed || breakpoint->reached) {
        return false;
    }
    if (request->module != NULL) {
        return field(PyImport_GetModuleDict(), request->module) == NULL &&
               (source_script() == NULL || !source_is_in_module(source_script(), request->module));
    }
    return request->file != NULL && source_find_loaded(request->file, breakpoint->real_path) == NULL;
}

/* ---- Lines ---- */

static int compare_placements(const void *left, const void *right) {
    const Placement *first = left, *second = right;
    return first->line != second->line ? first->line - second->line : first->number - second->number;
}

static void place(SourceFile *file, Breakpoint *breakpoint) {
    int line = effective_line(&breakpoint->request, file);
    if (!breakpoint->placed && line != 0 && line != breakpoint->line) {
        breakpoint->line = line;
        say("%s: line %d of %s has no code; moved to line %d.\n", breakpoint_title(breakpoint),
            breakpoint->request.line, source_short_name(file->name), line);
    }
    breakpoint->placed = true;
    file->placements[file->placement_count++] = (Placement){line, breakpoint->number};
}

/* A new list of the numbers of the line breakpoints that may be in `file`, perhaps with repeats. */
static PyObject *candidates_for(const SourceFile *file) {
    const char *name = path_basename(file->path), *real = file->real_path ? path_basename(file->real_path) : name;
    PyObject *first = look_up(BREAKPOINT_LINE, name);
    PyObject *second = strcmp(name, real) != 0 ? look_up(BREAKPOINT_LINE, real) : NULL;
    return first && second ? PySequence_Concat(first, second) : Py_XNewRef(first ? first : second);
}

static void place_all(SourceFile *file) {
    if (file->placed_in == manager.generation) {
        return;
    }
    OWNED numbers = candidates_for(file);
    if (length_of(numbers) > 0) {
        (void)source_line_with_code(file, 1); /* Reading the source may switch threads; the loop below does not. */
    }
    file->placed_in = manager.generation;
    file->placement_count = 0;
    file->placements = reallocate(file->placements, length_of(numbers), sizeof(Placement));
    FOR_EACH(number, numbers) {
        Breakpoint *breakpoint = find_enabled(number);
        if (breakpoint != NULL && source_matches(file, breakpoint->request.file, breakpoint->real_path)) {
            place(file, breakpoint);
        }
    }
    qsort(file->placements, file->placement_count, sizeof(Placement), compare_placements);
}

/* The index of the first placement at or after `line`. */
static int first_placement(const SourceFile *file, int line) {
    int low = 0, high = file->placement_count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (file->placements[middle].line < line) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool breakpoints_on_line(SourceFile *file, int line) {
    place_all(file);
    int index = first_placement(file, line);
    return index < file->placement_count && file->placements[index].line == line;
}

bool routine_is_named(PyObject *qualified_name, const char *name) {
    OWNED_TEXT full = text_copy(bytes_of(qualified_name));
    for (char *part; strstr(name, "<locals>") == NULL && (part = strstr(full, "<locals>.")) != NULL;) {
        memmove(part, part + strlen("<locals>."), strlen(part) - strlen("<locals>.") + 1);
    }
    return text_ends(full, name) && (strlen(full) == strlen(name) || full[strlen(full) - strlen(name) - 1] == '.');
}

static bool name_fits(const Breakpoint *breakpoint, const Routine *routine) {
    const char *name = breakpoint->request.name;
    return name == NULL || strcmp(name, bytes_of(routine->name)) == 0 ||
           routine_is_named(routine->qualified_name, name);
}

/* Adds a breakpoint to a sorted list that is made on first use. */
static void collect(PyObject **numbers, const Breakpoint *breakpoint) {
    OWNED number = PyLong_FromLong(breakpoint->number);
    if (*numbers == NULL) {
        *numbers = PyList_New(0);
    }
    Py_ssize_t position = length_of(*numbers);
    while (position > 0 && number_of(item_at(*numbers, position - 1)) > breakpoint->number) {
        position--;
    }
    if (*numbers != NULL && number != NULL && number_of(item_at(*numbers, position - 1)) != breakpoint->number) {
        (void)PyList_Insert(*numbers, position, number);
    }
    PyErr_Clear();
}

static void collect_functions(PyObject **numbers, const Routine *routine) {
    PyObject *candidates = look_up(BREAKPOINT_FUNCTION, bytes_of(routine->name));
    FOR_EACH(number, candidates) {
        const Breakpoint *breakpoint = find_enabled(number);
        const BreakpointRequest *request = breakpoint ? &breakpoint->request : NULL;
        if (request != NULL && name_fits(breakpoint, routine) &&
            (request->file == NULL || source_matches(routine->file, request->file, breakpoint->real_path)) &&
            (request->module == NULL || source_is_in_module(routine->file, request->module))) {
            collect(numbers, breakpoint);
        }
    }
}

static void collect_all(PyObject **numbers, BreakpointKind kind, const char *name) {
    PyObject *candidates = look_up(kind, name);
    FOR_EACH(number, candidates) {
        const Breakpoint *breakpoint = find_enabled(number);
        if (breakpoint != NULL) {
            collect(numbers, breakpoint);
        }
    }
}

bool breakpoints_concern(Routine *routine) {
    if (manager.enabled[BREAKPOINT_OPCODE] > 0 || manager.enabled[BREAKPOINT_WATCH] > 0) {
        return true;
    }
    OWNED functions = NULL;
    if (manager.enabled[BREAKPOINT_FUNCTION] > 0) {
        collect_functions(&functions, routine);
    }
    SourceFile *file = routine->file;
    place_all(file);
    int last = file->placement_count > 0 ? routine_last_line(routine) : 0;
    for (int index = first_placement(file, routine->first_line);
         index < file->placement_count && file->placements[index].line <= last; index++) {
        const Breakpoint *breakpoint = breakpoints_find(file->placements[index].number);
        if (breakpoint != NULL && name_fits(breakpoint, routine)) {
            return true;
        }
    }
    return functions != NULL;
}

bool step_arrives(const TargetStep *step) {
    const TargetFrame *frame = &step->frame;
    if (frame->line < 0 || step->entering) {
        return frame->line >= 0;
    }
    if (step->previous_offset > frame->offset) {
        return true;
    }
    return step->previous_line != frame->line &&
           (step->previous_line < frame->line ||
            !routine_resumes_statement(frame->routine, frame->offset, step->previous_line));
}

PyObject *breakpoints_matching_step(const TargetStep *step) {
    const TargetFrame *frame = &step->frame;
    SourceFile *file = frame->routine->file;
    PyObject *numbers = NULL;
    place_all(file);
    int first = first_placement(file, frame->line);
    bool arrives = first < file->placement_count && file->placements[first].line == frame->line && step_arrives(step);
    for (int index = first_placement(file, frame->line);
         index < file->placement_count && file->placements[index].line == frame->line; index++) {
        const Breakpoint *breakpoint = breakpoints_find(file->placements[index].number);
        if (breakpoint != NULL &&
            (breakpoint->request.offset == NO_OFFSET ? arrives : breakpoint->request.offset == frame->offset) &&
            name_fits(breakpoint, frame->routine)) {
            collect(&numbers, breakpoint);
        }
    }
    if (step->entering) {
        collect_functions(&numbers, frame->routine);
    }
    collect_all(&numbers, BREAKPOINT_OPCODE, frame->opname);
    return numbers;
}

PyObject *breakpoints_matching_line(SourceFile *file, int line, const char *co_name, int offset) {
    PyObject *numbers = NULL;
    place_all(file);
    for (int index = first_placement(file, line); index < file->placement_count && file->placements[index].line == line;
         index++) {
        const Breakpoint *breakpoint = breakpoints_find(file->placements[index].number);
        const BreakpointRequest *request = breakpoint ? &breakpoint->request : NULL;
        if (request != NULL && (request->offset == NO_OFFSET || request->offset == offset) &&
            (request->name == NULL || (co_name != NULL && strcmp(request->name, co_name) == 0))) {
            collect(&numbers, breakpoint);
        }
    }
    return numbers;
}

/* ---- The rest ---- */

PyObject *breakpoints_of_kind(BreakpointKind kind) {
    PyObject *numbers = NULL;
    collect_all(&numbers, kind, "");
    return numbers;
}

static PyObject *select_of_kind(BreakpointKind kind, bool (*fits)(const BreakpointRequest *, const void *),
                                const void *subject) {
    PyObject *numbers = NULL, *candidates = look_up(kind, "");
    FOR_EACH(number, candidates) {
        const Breakpoint *breakpoint = find_enabled(number);
        if (breakpoint != NULL && fits(&breakpoint->request, subject)) {
            collect(&numbers, breakpoint);
        }
    }
    return numbers;
}

/* Translators differ in how much of `torch.nn.functional.relu` they say, so only the last name counts. */
static bool operation_fits(const BreakpointRequest *request, const void *name) {
    return PyOS_stricmp(last_name(request->name), last_name(name)) == 0;
}

PyObject *breakpoints_matching_operation(const char *name) {
    return select_of_kind(BREAKPOINT_OPERATION, operation_fits, name);
}

typedef struct {
    EventKind kind;
    const char *reason; /* NULL fits only a catchpoint that names no reason. */
} EventSubject;

static bool event_fits(const BreakpointRequest *request, const void *subject) {
    const EventSubject *event = subject;
    return (request->event == ALL_EVENTS || request->event == (int)event->kind) &&
           (request->name == NULL || (event->reason != NULL && PyOS_stricmp(request->name, event->reason) == 0));
}

PyObject *breakpoints_matching_event(EventKind kind, const char *reason) {
    return select_of_kind(BREAKPOINT_EVENT, event_fits, &(EventSubject){.kind = kind, .reason = reason});
}

static bool exception_fits(const BreakpointRequest *request, const void *exception) {
    PyObject *classes = Py_TYPE((PyObject *)exception)->tp_mro;
    FOR_EACH(class, classes) {
        if (request->name == NULL || operation_fits(request, ((PyTypeObject *)class)->tp_name)) {
            return true;
        }
    }
    return false;
}

PyObject *breakpoints_matching_exception(PyObject *exception) {
    return select_of_kind(BREAKPOINT_EXCEPTION, exception_fits, exception);
}
