/* debugger/commands/breakpoint_file.c: saving breakpoints, and reading their JSON form. Reading turns the JSON into
 * commands. */
#include "debugger/commands/script.h"
#include "debugger/session/breakpoints.h"
#include "debugger/support/command_words.h"
#include "debugger/support/errors.h"
#include "debugger/support/json.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

/* ---- Reading ---- */

static const char *skip_comment(const char *text) {
    if (text_starts(text, "/*")) {
        const char *end = strstr(text + 2, "*/");
        return end ? end + 2 : text + strlen(text);
    }
    return *text == '#' || text_starts(text, "//") ? text + strcspn(text, "\n") : text;
}

static const char *skip_blanks(const char *text) {
    for (const char *before = NULL; before != text;) {
        before = text;
        text = skip_comment(skip_spaces(text));
    }
    return text;
}

bool breakpoint_file_is_json(const char *text) {
    return *skip_blanks(text) == '{' || *skip_blanks(text) == '[';
}

static const char *skip_string(const char *text) {
    for (text++; *text != '\0' && *text != '"' && *text != '\n'; text++) {
        text += *text == '\\' && text[1] != '\0' && text[1] != '\n';
    }
    return text + (*text == '"');
}

/* Overwrites comments and trailing commas, which people write and JSON forbids, with spaces. Returns a new list of the
 * line on which each value begins, in order, since the parser keeps no positions. */
static PyObject *prepare_json(char *text) {
    OWNED lines = PyList_New(0);
    int line = 1;
    for (char *next = text; *next != '\0';) {
        const char *end = skip_comment(next);
        bool blank = end != next || (*next == ',' && strchr("]}", *skip_blanks(next + 1)) != NULL);
        if (end == next) {
            end = *next == '"' ? skip_string(next) : next + Py_MAX(strcspn(next, " \t\n,:[]{}\"#/"), 1);
        }
        bool is_value = !blank && strchr(" \t\n,:]}", *next) == NULL && *skip_blanks(end) != ':';
        if (is_value && list_add(lines, PyLong_FromLong(line)) < 0) {
            return NULL;
        }
        for (; next < end; next++) {
            line += *next == '\n';
            *next = (char)(blank && *next != '\n' ? ' ' : *next);
        }
    }
    return Py_XNewRef(lines);
}

typedef struct {
    const char *path;
    int depth;
    PyObject *lines, *commands;
} Reader;

typedef struct {
    PyObject *data;      /* Borrowed from json_document(); NULL for a member that is missing. */
    const char *key;     /* NULL unless the value is a member of an object. */
    Py_ssize_t index;    /* Among its parent's children. */
    Py_ssize_t position; /* Among all the values of the file, which is its index in `lines`. */
} Value;

static PyObject *child_data(PyObject *parent, Py_ssize_t index) {
    return json_is_object(parent) ? item_at(item_at(parent, index), 1) : item_at(parent, index);
}

static Py_ssize_t count_values(PyObject *data) {
    Py_ssize_t count = 1;
    for (Py_ssize_t index = 0; index < length_of(data); index++) {
        count += count_values(child_data(data, index));
    }
    return count;
}

/* Moves `child`, which starts as {0}, to the parent's next child. Returns false after the last. */
static bool next_child(Value parent, Value *child) {
    Py_ssize_t index = child->data ? child->index + 1 : 0;
    Py_ssize_t position = child->data ? child->position + count_values(child->data) : parent.position + 1;
    const char *key = json_is_object(parent.data) ? bytes_of(item_at(item_at(parent.data, index), 0)) : NULL;
    *child = (Value){child_data(parent.data, index), key, index, position};
    return child->data != NULL;
}

static int line_of(const Reader *reader, Value value) {
    return (int)number_of(item_at(reader->lines, value.position));
}

static int refuse(const Reader *reader, Value value, const char *cause) {
    return fail("%s:%d: %s", reader->path, line_of(reader, value), cause);
}

static int emit(Reader *reader, Value value, const char *command) {
    return list_add(reader->commands, script_line(command, reader->path, line_of(reader, value), reader->depth));
}

/* Puts each of an object's members at the index of its key in `keys`, which ends with NULL. A null counts as
 * missing. */
static int take_members(const Reader *reader, Value object, const char *const *keys, Value *members) {
    for (Value member = {0}; next_child(object, &member);) {
        int index = 0;
        while (keys[index] != NULL && PyOS_stricmp(keys[index], text_trim(member.key)) != 0) {
            index++;
        }
        if (keys[index] == NULL) {
            OWNED names = PyList_New(0);
            for (index = 0; keys[index] != NULL; index++) {
                (void)list_add(names, string_from(keys[index]));
            }
            return refuse(reader, member,
                          text_format("unknown key '%s' (the keys are %s)%s", text_cut(member.key, 80),
                                      text_join(names, ", "), text_suggestion(member.key, names)));
        }
        if (members[index].data != NULL) {
            return refuse(reader, member, text_format("'%s' is given twice", keys[index]));
        }
        members[index] = member.data == Py_None ? (Value){0} : member;
    }
    return 0;
}

/* Each of these three leaves its result alone if `value` is missing. */
static int read_number(const Reader *reader, Value value, int minimum, int *number) {
    if (value.data == NULL) {
        return 0;
    }
    const char *what = text_format("'%s'", value.key);
    if (!PyFloat_Check(value.data) && !PyUnicode_Check(value.data)) {
        return refuse(reader, value, text_format("%s must be a number", what));
    }
    const char *text = PyFloat_Check(value.data) ? text_format("%.15g", PyFloat_AS_DOUBLE(value.data))
                                                 : text_trim(bytes_of(value.data));
    return parse_number(text, what, minimum, number) < 0 ? refuse(reader, value, take_error()) : 0;
}

static int read_string(const Reader *reader, Value value, const char **text) {
    if (value.data != NULL && !PyUnicode_Check(value.data)) {
        return refuse(reader, value, value.key ? text_format("'%s' must be a string", value.key) : "expected a string");
    }
    const char *given = bytes_of(value.data);
    if (strpbrk(text_trim(given), "\r\n") != NULL) {
        return refuse(reader, value, "this string has a line break in it");
    }
    if (*skip_spaces(given) != '\0') {
        *text = given;
    }
    return 0;
}

static int read_flag(const Reader *reader, Value value, bool *flag) {
    if (value.data != NULL && !PyBool_Check(value.data)) {
        return refuse(reader, value, text_format("'%s' must be true or false", value.key));
    }
    *flag = value.data ? value.data == Py_True : *flag;
    return 0;
}

/* Calls `read` for each element of a list. A single element may stand for its list. */
static int read_each(Reader *reader, Value list, int (*read)(Reader *, Value)) {
    if (list.data != NULL && !json_is_array(list.data)) {
        return read(reader, list);
    }
    for (Value item = {0}; next_child(list, &item);) {
        if (read(reader, item) < 0) {
            return -1;
        }
    }
    return 0;
}

static int read_command(Reader *reader, Value value) {
    const char *command = "";
    return read_string(reader, value, &command) < 0 ? -1 : emit(reader, value, command);
}

static int read_event(Reader *reader, Value value) {
    const char *name = "";
    if (read_string(reader, value, &name) < 0) {
        return -1;
    }
    int event = breakpoint_parse_event(text_trim(name));
    return event < 0 ? refuse(reader, value, take_error())
                     : emit(reader, value, text_format("catch %s", breakpoint_event_name(event)));
}

static int read_breakpoint(Reader *reader, Value entry) {
    enum { PATH, LINE, CO_NAME, OFFSET, CONDITION, TEMPORARY, ENABLED, IGNORE, COMMANDS, KEY_COUNT };
    static const char *const keys[KEY_COUNT + 1] = {"file",      "line",    "co_name", "offset",  "condition",
                                                    "temporary", "enabled", "ignore",  "commands"};
    Value members[KEY_COUNT] = {0};
    const char *file = NULL, *co_name = NULL, *condition = NULL;
    int line = 0, offset = NO_OFFSET, ignore = 0;
    bool temporary = false, enabled = true;
    if (!json_is_object(entry.data)) {
        return refuse(reader, entry, "a breakpoint must be an object with 'file' and 'line'");
    }
    if (take_members(reader, entry, keys, members) < 0 || read_string(reader, members[PATH], &file) < 0 ||
        read_number(reader, members[LINE], 1, &line) < 0 || read_string(reader, members[CO_NAME], &co_name) < 0 ||
        read_number(reader, members[OFFSET], 0, &offset) < 0 ||
        read_string(reader, members[CONDITION], &condition) < 0 ||
        read_flag(reader, members[TEMPORARY], &temporary) < 0 || read_flag(reader, members[ENABLED], &enabled) < 0 ||
        read_number(reader, members[IGNORE], 0, &ignore) < 0) {
        return -1;
    }
    if (file == NULL || line == 0) {
        return refuse(reader, entry, text_format("this breakpoint has no '%s'", file ? "line" : "file"));
    }
    const char *command = text_format("%sbreak %s:%d%s%s%s%s%s", temporary ? "t" : "", text_quote(text_trim(file)),
                                      line, co_name ? " in " : "", co_name ? text_quote(text_trim(co_name)) : "",
                                      offset == NO_OFFSET ? "" : text_format(" at %d", offset), condition ? " if " : "",
                                      condition ? condition : "");
    if (emit(reader, entry, command) < 0 || (!enabled && emit(reader, entry, "disable $bpnum") < 0) ||
        (ignore > 0 && emit(reader, entry, text_format("ignore $bpnum %d", ignore)) < 0)) {
        return -1;
    }
    if (members[COMMANDS].data == NULL) {
        return 0;
    }
    if (emit(reader, entry, "commands") < 0 || read_each(reader, members[COMMANDS], read_command) < 0) {
        return -1;
    }
    return emit(reader, entry, "end");
}

static int read_document(Reader *reader, Value document) {
    enum { FORMAT, BREAKPOINTS, EVENTS, COMMANDS, KEY_COUNT };
    static const char *const keys[KEY_COUNT + 1] = {"format", "breakpoints", "events", "commands"};
    if (!json_is_object(document.data)) {
        return read_each(reader, document, read_breakpoint);
    }
    /* The format is checked first, since a newer one may have keys that this one would refuse as slips. */
    int format = BREAKPOINT_FILE_FORMAT;
    Value members[KEY_COUNT] = {0}, version = {0};
    while (next_child(document, &version) && PyOS_stricmp(version.key, keys[FORMAT]) != 0) {
    }
    if (version.data != Py_None && read_number(reader, version, 1, &format) < 0) {
        return -1;
    }
    if (format > BREAKPOINT_FILE_FORMAT) {
        return refuse(reader, version, text_format("this file has format %d, and needs a newer sotdb", format));
    }
    if (take_members(reader, document, keys, members) < 0 ||
        read_each(reader, members[BREAKPOINTS], read_breakpoint) < 0 ||
        read_each(reader, members[EVENTS], read_event) < 0) {
        return -1;
    }
    return read_each(reader, members[COMMANDS], read_command);
}

static int refuse_syntax(PyObject *text, JsonFault fault, const char *path) {
    if (fault.kind == JSON_HAS_NUL) {
        return fail("%s:%d: a string contains \\u0000", path, fault.line);
    }
    if (fault.kind == JSON_ENDS_TOO_SOON) {
        return fail("%s:%d: invalid JSON that ends too soon", path, fault.line);
    }
    OWNED rest = PyUnicode_Substring(text, fault.position, PY_SSIZE_T_MAX);
    const char *near = view_text(view_first_line(view_of(bytes_of(rest))));
    return fail("%s:%d: invalid JSON near '%s'", path, fault.line, text_cut(near, 40));
}

PyObject *breakpoint_file_parse(const char *original, const char *path, int depth) {
    OWNED_TEXT prepared = text_copy(original);
    OWNED lines = prepare_json(prepared);
    OWNED commands = lines ? PyList_New(0) : NULL;
    OWNED text = commands ? string_from(prepared) : NULL;
    JsonFault fault = {0};
    OWNED document = json_document(text, &fault);
    if (document == NULL && !PyErr_Occurred()) {
        refuse_syntax(text, fault, path);
    }
    Reader reader = {path, depth, lines, commands};
    return document == NULL || read_document(&reader, (Value){document}) < 0 ? NULL : Py_NewRef(commands);
}

/* ---- Writing ---- */

static void add_commands(PyObject *lines, const Breakpoint *breakpoint) {
    (void)list_add(lines, string_from(breakpoint_command(breakpoint)));
    if (!breakpoint->enabled) {
        (void)list_add(lines, string_from("disable $bpnum"));
    }
    if (breakpoint->ignore_count > 0) {
        (void)list_add(lines, PyUnicode_FromFormat("ignore $bpnum %d", breakpoint->ignore_count));
    }
    if (breakpoint->commands != NULL) {
        (void)list_add(lines, string_from("commands"));
        FOR_EACH(line, breakpoint->commands) {
            (void)list_add(lines, PyUnicode_FromFormat("  %U", item_at(line, LINE_TEXT)));
        }
        (void)list_add(lines, string_from("end"));
    }
}

PyObject *breakpoint_file_commands(void) {
    Buffer text = {0};
    buffer_format(&text, "# sotdb breakpoints, format %d\n", BREAKPOINT_FILE_FORMAT);
    OWNED lines = PyList_New(0);
    for (int index = 0; breakpoints_at_index(index) != NULL; index++) {
        add_commands(lines, breakpoints_at_index(index));
    }
    FOR_EACH(line, lines) {
        buffer_format(&text, "%s\n", bytes_of(line));
    }
    const char *whole = buffer_temporary(&text);
    return PyErr_Occurred() ? NULL : string_from(whole);
}

static PyObject *line_breakpoint_json(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    PyObject *entry = Py_BuildValue("{sNsi}", "file", string_from(request->file), "line", breakpoint->line);
    if (request->name != NULL) {
        (void)field_set(entry, "co_name", string_from(request->name));
    }
    if (request->offset != NO_OFFSET) {
        (void)field_set(entry, "offset", PyLong_FromLong(request->offset));
    }
    if (request->condition != NULL) {
        (void)field_set(entry, "condition", string_from(request->condition));
    }
    if (request->temporary) {
        (void)field_set(entry, "temporary", Py_NewRef(Py_True));
    }
    if (!breakpoint->enabled) {
        (void)field_set(entry, "enabled", Py_NewRef(Py_False));
    }
    if (breakpoint->ignore_count > 0) {
        (void)field_set(entry, "ignore", PyLong_FromLong(breakpoint->ignore_count));
    }
    if (breakpoint->commands != NULL) {
        (void)field_set(entry, "commands", PyList_New(0));
    }
    FOR_EACH(line, breakpoint->commands) {
        (void)list_add(field(entry, "commands"), Py_NewRef(item_at(line, LINE_TEXT)));
    }
    return entry;
}

static bool is_plain_event(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    return request->kind == BREAKPOINT_EVENT && request->name == NULL && request->condition == NULL &&
           !request->temporary && breakpoint->enabled && breakpoint->ignore_count == 0 && breakpoint->commands == NULL;
}

PyObject *breakpoint_file_json(void) {
    OWNED document = Py_BuildValue("{sis[]s[]}", "format", BREAKPOINT_FILE_FORMAT, "breakpoints", "events");
    OWNED others = PyList_New(0);
    const Breakpoint *breakpoint;
    for (int index = 0; (breakpoint = breakpoints_at_index(index)) != NULL; index++) {
        if (breakpoint->request.kind == BREAKPOINT_LINE) {
            (void)list_add(field(document, "breakpoints"), line_breakpoint_json(breakpoint));
        } else if (is_plain_event(breakpoint)) {
            (void)list_add(field(document, "events"), string_from(breakpoint_event_name(breakpoint->request.event)));
        } else {
            add_commands(others, breakpoint);
        }
    }
    if (length_of(others) > 0) {
        (void)field_set(document, "commands", Py_NewRef(others));
    }
    return PyErr_Occurred() ? NULL : json_text(document, JSON_EDITABLE);
}
