/* debugger/commands/breakpoint_file.c: saving breakpoints, and reading their JSON form. Reading turns the JSON into
 * commands. */
#include "debugger/commands/script.h"
#include "debugger/session/breakpoints.h"

#include <cjson/cJSON.h>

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
 * line on which each value begins, in order, since cJSON keeps no positions. */
static PyObject *prepare_json(char *text, const char *path) {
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
            if (!blank && text_starts(next, "\\u0000")) { /* cJSON would cut the string short there. */
                set_error("%s:%d: a string contains \\u0000", path, line);
                return NULL;
            }
            line += *next == '\n';
            *next = (char)(blank && *next != '\n' ? ' ' : *next);
        }
    }
    return Py_XNewRef(lines);
}

/* Stores each value's line in its `valueint`, which is not otherwise read. */
static void assign_lines(cJSON *value, PyObject *lines, Py_ssize_t *position) {
    for (; value != NULL; value = value->next) {
        value->valueint = (int)number_of(item_at(lines, (*position)++));
        assign_lines(value->child, lines, position);
    }
}

typedef struct {
    const char *path;
    int depth;
    PyObject *commands;
} Reader;

static int refuse(const Reader *reader, const cJSON *value, const char *cause) {
    return fail("%s:%d: %s", reader->path, value->valueint, cause);
}

static int emit(Reader *reader, const cJSON *value, const char *command) {
    return list_add(reader->commands, script_line(command, reader->path, value->valueint, reader->depth));
}

/* Sorts an object's members by `keys`, which ends with NULL. A member that is null counts as missing. */
static int take_members(const Reader *reader, const cJSON *object, const char *const *keys, const cJSON **members) {
    for (const cJSON *member = object->child; member != NULL; member = member->next) {
        int index = 0;
        while (keys[index] != NULL && PyOS_stricmp(keys[index], text_trim(member->string)) != 0) {
            index++;
        }
        if (keys[index] == NULL) {
            OWNED names = PyList_New(0);
            for (index = 0; keys[index] != NULL; index++) {
                (void)list_add(names, string_from(keys[index]));
            }
            return refuse(reader, member,
                          text_format("unknown key '%s' (the keys are %s)%s", text_cut(member->string, 80),
                                      text_join(names, ", "), text_suggestion(member->string, names)));
        }
        if (members[index] != NULL) {
            return refuse(reader, member, text_format("'%s' is given twice", keys[index]));
        }
        members[index] = cJSON_IsNull(member) ? NULL : member;
    }
    return 0;
}

/* Each of these three leaves its result alone if `value` is NULL. */
static int read_number(const Reader *reader, const cJSON *value, int minimum, int *number) {
    if (value == NULL) {
        return 0;
    }
    const char *what = text_format("'%s'", value->string);
    if (!cJSON_IsNumber(value) && !cJSON_IsString(value)) {
        return refuse(reader, value, text_format("%s must be a number", what));
    }
    const char *text = cJSON_IsString(value) ? text_trim(value->valuestring) : text_format("%.15g", value->valuedouble);
    return parse_number(text, what, minimum, number) < 0 ? refuse(reader, value, take_error()) : 0;
}

static int read_string(const Reader *reader, const cJSON *value, const char **text) {
    if (value != NULL && !cJSON_IsString(value)) {
        return refuse(reader, value,
                      value->string ? text_format("'%s' must be a string", value->string) : "expected a string");
    }
    if (value != NULL && strpbrk(text_trim(value->valuestring), "\r\n") != NULL) {
        return refuse(reader, value, "this string has a line break in it");
    }
    if (value != NULL && *skip_spaces(value->valuestring) != '\0') {
        *text = value->valuestring;
    }
    return 0;
}

static int read_flag(const Reader *reader, const cJSON *value, bool *flag) {
    if (value != NULL && !cJSON_IsBool(value)) {
        return refuse(reader, value, text_format("'%s' must be true or false", value->string));
    }
    *flag = value ? cJSON_IsTrue(value) : *flag;
    return 0;
}

/* A single element may stand for its list. */
static int read_each(Reader *reader, const cJSON *list, int (*read)(Reader *, const cJSON *)) {
    if (list != NULL && !cJSON_IsArray(list)) {
        return read(reader, list);
    }
    for (const cJSON *item = list ? list->child : NULL; item != NULL; item = item->next) {
        if (read(reader, item) < 0) {
            return -1;
        }
    }
    return 0;
}

static int read_command(Reader *reader, const cJSON *value) {
    const char *command = "";
    return read_string(reader, value, &command) < 0 ? -1 : emit(reader, value, command);
}

static int read_event(Reader *reader, const cJSON *value) {
    const char *name = "";
    if (read_string(reader, value, &name) < 0) {
        return -1;
    }
    int event = breakpoint_parse_event(text_trim(name));
    return event < 0 ? refuse(reader, value, take_error())
                     : emit(reader, value, text_format("catch %s", breakpoint_event_name(event)));
}

static int read_breakpoint(Reader *reader, const cJSON *entry) {
    enum { PATH, LINE, CO_NAME, OFFSET, CONDITION, TEMPORARY, ENABLED, IGNORE, COMMANDS, KEY_COUNT };
    static const char *const keys[KEY_COUNT + 1] = {"file",      "line",    "co_name", "offset",  "condition",
                                                    "temporary", "enabled", "ignore",  "commands"};
    const cJSON *members[KEY_COUNT] = {0};
    const char *file = NULL, *co_name = NULL, *condition = NULL;
    int line = 0, offset = NO_OFFSET, ignore = 0;
    bool temporary = false, enabled = true;
    if (!cJSON_IsObject(entry)) {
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
    if (members[COMMANDS] == NULL) {
        return 0;
    }
    return emit(reader, entry, "commands") < 0 || read_each(reader, members[COMMANDS], read_command) < 0
               ? -1
               : emit(reader, entry, "end");
}

static int read_document(Reader *reader, const cJSON *document) {
    enum { FORMAT, BREAKPOINTS, EVENTS, COMMANDS, KEY_COUNT };
    static const char *const keys[KEY_COUNT + 1] = {"format", "breakpoints", "events", "commands"};
    if (cJSON_IsArray(document)) {
        return read_each(reader, document, read_breakpoint);
    }
    /* A newer format may have keys that this one would take for slips. */
    int format = BREAKPOINT_FILE_FORMAT;
    const cJSON *members[KEY_COUNT] = {0}, *version = cJSON_GetObjectItem(document, keys[FORMAT]);
    if (read_number(reader, cJSON_IsNull(version) ? NULL : version, 1, &format) < 0) {
        return -1;
    }
    if (format > BREAKPOINT_FILE_FORMAT) {
        return refuse(reader, version, text_format("this file has format %d, and needs a newer sotdb", format));
    }
    return take_members(reader, document, keys, members) < 0 ||
                   read_each(reader, members[BREAKPOINTS], read_breakpoint) < 0 ||
                   read_each(reader, members[EVENTS], read_event) < 0
               ? -1
               : read_each(reader, members[COMMANDS], read_command);
}

static void refuse_syntax(const char *text, const char *place, const char *path) {
    int line = 1;
    for (; text < place; text++) {
        line += *text == '\n';
    }
    const char *rest = text_trim(text_format("%.*s", (int)strcspn(place, "\n"), place));
    set_error("%s:%d: invalid JSON %s", path, line,
              *skip_spaces(place) ? text_format("near '%s'", text_cut(rest, 40)) : "that ends too soon");
}

PyObject *breakpoint_file_parse(const char *original, const char *path, int depth) {
    OWNED_TEXT text = text_copy(original);
    OWNED lines = prepare_json(text, path);
    OWNED commands = lines ? PyList_New(0) : NULL;
    if (commands == NULL) {
        return NULL;
    }
    const char *end = text;
    cJSON *document = cJSON_ParseWithLengthOpts(text, strlen(text) + 1, &end, true);
    if (document == NULL) {
        refuse_syntax(text, end, path);
        return NULL;
    }
    assign_lines(document, lines, &(Py_ssize_t){0});
    int status = read_document(&(Reader){path, depth, commands}, document);
    cJSON_Delete(document);
    return status < 0 ? NULL : Py_NewRef(commands);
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

static cJSON *line_breakpoint_json(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddStringToObject(entry, "file", request->file);
    cJSON_AddNumberToObject(entry, "line", breakpoint->line);
    if (request->name != NULL) {
        cJSON_AddStringToObject(entry, "co_name", request->name);
    }
    if (request->offset != NO_OFFSET) {
        cJSON_AddNumberToObject(entry, "offset", request->offset);
    }
    if (request->condition != NULL) {
        cJSON_AddStringToObject(entry, "condition", request->condition);
    }
    if (request->temporary) {
        cJSON_AddTrueToObject(entry, "temporary");
    }
    if (!breakpoint->enabled) {
        cJSON_AddFalseToObject(entry, "enabled");
    }
    if (breakpoint->ignore_count > 0) {
        cJSON_AddNumberToObject(entry, "ignore", breakpoint->ignore_count);
    }
    cJSON *commands = breakpoint->commands ? cJSON_AddArrayToObject(entry, "commands") : NULL;
    FOR_EACH(line, breakpoint->commands) {
        cJSON_AddItemToArray(commands, cJSON_CreateString(bytes_of(item_at(line, LINE_TEXT))));
    }
    return entry;
}

static bool is_plain_event(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    return request->kind == BREAKPOINT_EVENT && request->name == NULL && request->condition == NULL &&
           !request->temporary && breakpoint->enabled && breakpoint->ignore_count == 0 && breakpoint->commands == NULL;
}

PyObject *breakpoint_file_json(void) {
    cJSON *document = cJSON_CreateObject();
    cJSON_AddNumberToObject(document, "format", BREAKPOINT_FILE_FORMAT);
    cJSON *entries = cJSON_AddArrayToObject(document, "breakpoints");
    cJSON *events = cJSON_AddArrayToObject(document, "events");
    OWNED others = PyList_New(0);
    const Breakpoint *breakpoint;
    for (int index = 0; (breakpoint = breakpoints_at_index(index)) != NULL; index++) {
        if (breakpoint->request.kind == BREAKPOINT_LINE) {
            cJSON_AddItemToArray(entries, line_breakpoint_json(breakpoint));
        } else if (is_plain_event(breakpoint)) {
            cJSON_AddItemToArray(events, cJSON_CreateString(breakpoint_event_name(breakpoint->request.event)));
        } else {
            add_commands(others, breakpoint);
        }
    }
    cJSON *commands = length_of(others) > 0 ? cJSON_AddArrayToObject(document, "commands") : NULL;
    FOR_EACH(line, others) {
        cJSON_AddItemToArray(commands, cJSON_CreateString(bytes_of(line)));
    }
    OWNED_TEXT text = cJSON_Print(document);
    cJSON_Delete(document);
    return PyErr_Occurred() ? NULL : text ? string_from(text_format("%s\n", text)) : PyErr_NoMemory();
}
