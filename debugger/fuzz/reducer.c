#include "debugger/fuzz/reducer.h"

#include "debugger/support/pydata.h"
#include "debugger/support/text.h"

typedef struct {
    char *text; /* The smallest accepted program. Each of its lines ends with a newline. */
    CandidateTest test;
    void *context;
    bool stopped;
} Reducer;

typedef struct {
    size_t start, end;
} Span;

static bool compiles(const char *program) {
    PyObject *code = Py_CompileString(program, "<candidate>", Py_file_input);
    PyErr_Clear();
    Py_XDECREF(code);
    return code != NULL;
}

/* Tries the program with `length` bytes of `replacement` in place of `span`, and keeps it if it is accepted. */
static bool try_replacing(Reducer *reducer, Span span, const char *replacement, size_t length) {
    char *candidate;
    if (reducer->stopped || length >= span.end - span.start ||
        asprintf(&candidate, "%.*s%.*s%s", (int)span.start, reducer->text, (int)length, replacement,
                 reducer->text + span.end) < 0) {
        return false;
    }
    CandidateAnswer answer = compiles(candidate) ? reducer->test(candidate, reducer->context) : CANDIDATE_REJECTED;
    reducer->stopped = answer == CANDIDATE_STOP;
    if (answer != CANDIDATE_ACCEPTED) {
        free(candidate);
        return false;
    }
    free(reducer->text);
    reducer->text = candidate;
    return true;
}

/* ---- Statements, found by indentation ---- */

static size_t next_line(const char *text, size_t at) {
    at += strcspn(text + at, "\n");
    return at + (text[at] != '\0');
}

static size_t previous_line(const char *text, size_t at) {
    do {
        at--;
    } while (at > 0 && text[at - 1] != '\n');
    return at;
}

static size_t indentation(const char *text, size_t line) {
    return strspn(text + line, " ");
}

/* The end of the line at `start` and of the lines indented beneath it. */
static size_t clause_end(const char *text, size_t start) {
    size_t end = next_line(text, start);
    while (text[end] != '\0' && indentation(text, end) > indentation(text, start)) {
        end = next_line(text, end);
    }
    return end;
}

static bool starts_with_any(const char *text, const char *const *words) {
    for (; *words != NULL; words++) {
        if (strncmp(text, *words, strlen(*words)) == 0) {
            return true;
        }
    }
    return false;
}

/* The end of the whole statement, with its definition if it is a decorator, and with its later clauses. */
static size_t statement_end(const char *text, size_t start) {
    static const char *const continuations[] = {"else:", "elif ", "except ", "except:", "finally:", NULL};
    size_t depth = indentation(text, start), end = clause_end(text, start);
    while (text[end] != '\0' && indentation(text, end) == depth &&
           (text[start + depth] == '@' || starts_with_any(text + end + depth, continuations))) {
        start = end;
        end = clause_end(text, start);
    }
    return end;
}

static bool try_dropping(Reducer *reducer, Span span) {
    char pass[200];
    int length = snprintf(pass, sizeof pass, "%*spass\n", (int)indentation(reducer->text, span.start), "");
    size_t depth = indentation(reducer->text, span.start);
    bool alone = depth > 0 && indentation(reducer->text, span.end) < depth &&
                 indentation(reducer->text, previous_line(reducer->text, span.start)) < depth;
    return try_replacing(reducer, span, pass, alone && (size_t)length < sizeof pass ? (size_t)length : 0);
}

/* Tries the body of `clause`, moved out to the indentation of `statement`, in place of that statement. */
static bool try_lifting(Reducer *reducer, Span statement, size_t clause) {
    const char *text = reducer->text;
    size_t line = next_line(text, clause), end = clause_end(text, clause), length = 0;
    char *body = line < end ? malloc(end - line) : NULL;
    if (body == NULL) {
        return false;
    }
    size_t shift = indentation(text, line) - indentation(text, statement.start);
    for (size_t after; line < end; line = after) {
        after = next_line(text, line);
        line += Py_MIN(shift, indentation(text, line));
        memcpy(body + length, text + line, after - line);
        length += after - line;
    }
    bool accepted = try_replacing(reducer, statement, body, length);
    free(body);
    return accepted;
}

static bool try_reshaping(Reducer *reducer, size_t start) {
    Span statement = {start, statement_end(reducer->text, start)};
    if (try_dropping(reducer, statement)) {
        return true;
    }
    for (size_t clause = start; clause < statement.end; clause = clause_end(reducer->text, clause)) {
        if (try_lifting(reducer, statement, clause)) {
            return true;
        }
    }
    return false;
}

/* Goes from the end to the start, so that uses go before their definitions and earlier offsets stay valid. */
static void reduce_statements(Reducer *reducer, bool top_level_only) {
    for (size_t line = strlen(reducer->text); line > 0 && !reducer->stopped;) {
        line = previous_line(reducer->text, line);
        if (!top_level_only) {
            try_reshaping(reducer, line);
        } else if (indentation(reducer->text, line) == 0) {
            try_dropping(reducer, (Span){line, statement_end(reducer->text, line)});
        }
    }
}

/* ---- Expressions, found by Python's parser ---- */

static long position_part(PyObject *node, const char *name) {
    PyObject *value = PyObject_GetAttrString(node, name);
    long number = value == NULL ? -1 : PyLong_AsLong(value);
    PyErr_Clear();
    Py_XDECREF(value);
    return number;
}

static size_t offset_of(const char *text, long line, long column) {
    size_t at = 0;
    while (--line > 0) {
        at = next_line(text, at);
    }
    return at + Py_MIN((size_t)column, strcspn(text + at, "\n"));
}

/* Empty for a node without a position. */
static Span span_of(const char *text, PyObject *node) {
    long line = position_part(node, "lineno");
    if (line < 0) {
        return (Span){0, 0};
    }
    return (Span){offset_of(text, line, position_part(node, "col_offset")),
                  offset_of(text, position_part(node, "end_lineno"), position_part(node, "end_col_offset"))};
}

static PyObject *nodes_from(const char *function, PyObject *node) {
    PyObject *nodes = node == NULL ? NULL : list_from(call_python("ast", function, "O", node));
    PyErr_Clear();
    return nodes;
}

/* Drops the element at `span` with the comma before it, or else the one after it. */
static bool try_dropping_element(Reducer *reducer, Span span) {
    if (span.start >= 2 && strncmp(reducer->text + span.start - 2, ", ", 2) == 0) {
        return try_replacing(reducer, (Span){span.start - 2, span.end}, "", 0);
    }
    return strncmp(reducer->text + span.end, ", ", 2) == 0 &&
           try_replacing(reducer, (Span){span.start, span.end + 2}, "", 0);
}

static bool try_simplifying(Reducer *reducer, PyObject *node) {
    Span span = span_of(reducer->text, node);
    if (span.start >= span.end || memchr(reducer->text + span.start, '\n', span.end - span.start) != NULL) {
        return false;
    }
    bool accepted = try_dropping_element(reducer, span);
    if (!accepted && span.start > 0 && reducer->text[span.start - 1] == '(' && reducer->text[span.end] == ')') {
        accepted = try_replacing(reducer, (Span){span.start - 1, span.end + 1}, reducer->text + span.start,
                                 span.end - span.start);
    }
    OWNED parts = accepted || reducer->stopped ? NULL : nodes_from("iter_child_nodes", node);
    FOR_EACH(child, parts) {
        if (reducer->stopped) {
            return false;
        }
        Span part = span_of(reducer->text, child);
        if (part.start < part.end && try_replacing(reducer, span, reducer->text + part.start, part.end - part.start)) {
            return true;
        }
    }
    return accepted || (span.end - span.start > 2 && try_replacing(reducer, span, "1", 1));
}

static void reduce_expressions(Reducer *reducer) {
    Py_ssize_t index = 0;
    for (bool changed = true; changed && !reducer->stopped;) {
        OWNED tree = call_python("ast", "parse", "s", reducer->text);
        OWNED nodes = nodes_from("walk", tree);
        for (changed = false; !changed && !reducer->stopped && index < length_of(nodes); index += !changed) {
            changed = try_simplifying(reducer, item_at(nodes, index));
        }
    }
}

void reduce_program(char **program, CandidateTest test, void *context) {
    Reducer reducer = {.text = *program, .test = test, .context = context};
    reduce_statements(&reducer, true);
    for (size_t before = SIZE_MAX; strlen(reducer.text) < before && !reducer.stopped;) {
        before = strlen(reducer.text);
        reduce_statements(&reducer, false);
        reduce_statements(&reducer, true);
        reduce_expressions(&reducer);
    }
    *program = reducer.text;
}
