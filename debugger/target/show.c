#include "debugger/target/show.h"

#include "debugger/code/masked_source.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/journal.h"
#include "debugger/target/modules.h"
#include "debugger/target/user_place.h"

enum { ROW_WIDTH_LIMIT = 64, CALLERS_LIMIT = 8 };

static const char *place_of(const char *file, long line) {
    return line < 0 ? file : text_format("%s:%ld", file, line);
}

const char *file_line_text(PyObject *file, long line) {
    return file ? place_of(source_short_name(file), line) : "";
}

const char *place_text(PyObject *place) {
    return file_line_text(field(place, "file"), field_number(place, "line"));
}

void show_frame_heading(const TargetFrame *frame) {
    say_styled(STYLE_NAME, "%s", text_of(frame->routine->name));
    say(" (");
    say_styled(STYLE_PLACE, "%s", place_of(source_short_name(frame->routine->file->name), frame->line));
    say(")");
}

/* `text` with its tabs as spaces, so that carets can line up beneath it. */
static const char *without_tabs(const char *text) {
    Buffer spaced = {0};
    for (; *text != '\0'; text++) {
        buffer_append(&spaced, *text == '\t' ? "    " : text, *text == '\t' ? 4 : 1);
    }
    return buffer_temporary(&spaced);
}

static void show_numbered_line(int line, const char *text, const char *mark) {
    if (mark[0] != '\0') {
        say_styled(STYLE_MARK, "%s", mark);
    }
    say_styled(STYLE_FAINT, "%5d |", line);
    say("%s%s\n", text[0] ? " " : "", without_tabs(text));
}

bool show_source_line(SourceFile *file, int line, const char *mark) {
    const char *text = source_line(file, line);
    if (text != NULL) {
        show_numbered_line(line, text, mark);
    }
    return text != NULL;
}

static int width_up_to(const char *line, size_t column) {
    return text_width(without_tabs(text_escape(line, Py_MIN(column, strcspn(line, "\r\n")), "\t")));
}

void show_span(SourceFile *file, Span span) {
    OWNED masked = source_masked_line(file, span.line);
    if (masked == NULL) {
        return;
    }
    const char *line = bytes_of(masked), *shown = source_line_as_shown(masked);
    show_numbered_line(span.line, shown, "");
    if (span.column < 0 || span.end_column < 0) {
        return;
    }
    int start = width_up_to(line, span.column);
    int end = Py_MIN(width_up_to(line, span.end_line == span.line ? (size_t)span.end_column : strlen(line)),
                     text_width(without_tabs(shown)));
    if (end > start) {
        OWNED_TEXT carets = memset(allocate(end - start + 1, 1), '^', end - start);
        say_styled(STYLE_FAINT, "      |");
        say(" %*s", start, "");
        say_styled(STYLE_EVENT, "%s", carets);
        say("\n");
    }
}

void show_instruction(const RoutineInstruction *instruction, bool is_current) {
    say_styled(STYLE_MARK, "%s", is_current ? "=>" : "  ");
    say("%5s %2s %5s ", instruction->span.line < 0 ? "" : text_format("%d", instruction->span.line),
        instruction->is_jump_target ? ">>" : "", text_format("+%d", instruction->offset));
    say_styled(STYLE_NAME, "%-*s", instruction->operand[0] ? 20 : 0, instruction->opname);
    say("%s%s\n", instruction->operand[0] ? " " : "", instruction->operand);
}

int show_frame(Target *target, int level, const char *prefix, bool with_instruction) {
    TargetFrame frame;
    int found = target->type->frame(target, level, &frame);
    if (found <= 0) {
        say("%sin no frame\n", prefix);
        return found;
    }
    say("%s", prefix);
    show_frame_heading(&frame);
    say("\n");
    if (!show_source_line(frame.routine->file, frame.line, "") || with_instruction) {
        int index = routine_find(frame.routine, frame.offset);
        if (index < 0) {
            return -1;
        }
        show_instruction(&frame.routine->instructions[index], true);
    }
    return 0;
}

static bool has_change(const EventRecord *event) {
    return event->source != NULL && event->old_value != NULL && event->new_value != NULL;
}

/* What a failed guard read. Other translators name only the array, and not which of its properties. */
static const char *changed_text(const EventRecord *event) {
    const char *source = text_of(event->source);
    if (strcmp(text_of(event->translator), "sotdb") == 0) {
        return source;
    }
    if (event->dimension >= 0) {
        return text_format("%s.shape[%ld]", source, event->dimension);
    }
    if (event_has_reason(event, REASON_SHAPE_CHANGED)) {
        return text_format("%s.ndim", source);
    }
    return event_has_reason(event, REASON_DTYPE_CHANGED) ? text_format("%s.dtype", source) : source;
}

/* For an event in a library, shows the line of the program's own that led there: the one that its user can change. */
static void show_own_caller(const EventRecord *event) {
    OWNED_TEXT library = text_copy(source_library_name(event->file));
    FOR_EACH_AS(Location, frame, library ? event->stack : NULL) {
        if (frame->file != NULL && !text_starts(text_of(frame->file), "<frozen ") &&
            source_library_name(frame->file) == NULL) {
            say("  inside %.*s, called from ", (int)strcspn(library, "/."), library);
            say_styled(STYLE_PLACE, "%s", file_line_text(frame->file, frame->line));
            say(" in %s\n", text_of(frame->function));
            return;
        }
    }
}

/* For an event that was moved to the user's line, shows where it really happened. */
static void show_inner_place(const EventRecord *event) {
    const Location *inner = AS(Location, item_at(event->stack, 0));
    if (event_library_entry(event) != NULL) {
        say("  inside %s, at ", text_of(inner->function));
        say_styled(STYLE_PLACE, "%s", file_line_text(inner->file, inner->line));
        say("\n");
    }
}

/* For an event at the line that constrained a size, shows the lines of model code that led there. */
static void show_constraint_callers(const EventRecord *event) {
    int count = 0;
    FOR_EACH_AS(Location, frame, event_is_at_constraint(event) ? event->stack : NULL) {
        bool is_model = frame->file != NULL && !code_is_library(bytes_of(frame->file), bytes_of(frame->function)) &&
                        !place_is_in_wrapper(frame);
        if (is_model && count++ > 0 && count <= CALLERS_LIMIT) {
            say("  called from ");
            say_styled(STYLE_PLACE, "%s", file_line_text(frame->file, frame->line));
            say(" in %s\n", text_of(frame->function));
        }
    }
}

void show_event(const EventRecord *event) {
    say_styled(STYLE_EVENT, "%s", event_names[event->kind]);
    say(": %s  ", text_of(event->message));
    say_styled(STYLE_FAINT, "[%s]", text_of(event->reason));
    say("%s%s\n", event->cached ? " (met again in cached code)" : "", event->forecast ? " (forecast)" : "");
    SourceFile *file = event->file ? source_named(event->file) : NULL;
    if (file != NULL) {
        say("  --> ");
        say_styled(STYLE_PLACE, "%s", file_line_text(event->file, event->line));
        say("%s%s%s\n", event->function ? " in " : "", text_of(event->function),
            module_text(event->module_class, event->module));
        show_span(file, event_span(event));
    }
    PyErr_Clear();
    show_inner_place(event);
    (event_is_at_constraint(event) ? show_constraint_callers : show_own_caller)(event);
    if (event->detail != NULL) {
        static const char *const labels[EVENT_CRASH + 1] = {[EVENT_GUARD_MISS] = "guard", [EVENT_MISMATCH] = "differs"};
        say("  %s: %s\n", labels[event->kind] ? labels[event->kind] : "culprit", text_cut(text_of(event->detail), 400));
    }
    if (has_change(event)) {
        say("  change: %s was %s, and is now %s\n", changed_text(event), text_cut(text_of(event->old_value), 200),
            text_cut(text_of(event->new_value), 200));
    }
    if (event->hidden_behind != NULL) {
        say("  hidden behind: %s\n", source_short_name(event->hidden_behind));
    }
    if (event->hint != NULL) {
        say("  hint: %s\n", text_of(event->hint));
    }
}

const char *event_summary(const EventRecord *event) {
    Buffer text = {0};
    buffer_format(&text, "%s [%s]", event_names[event->kind], text_of(event->reason));
    if (event->file != NULL) {
        buffer_format(&text, " at %s in %s", file_line_text(event->file, event->line), text_of(event->function));
    }
    if (has_change(event)) {
        buffer_format(&text, ": %s %s -> %s", changed_text(event), text_cut(text_of(event->old_value), 40),
                      text_cut(text_of(event->new_value), 40));
    } else if (event->detail != NULL) {
        buffer_format(&text, ": %s", text_cut(text_of(event->detail), 80));
    }
    buffer_add(&text, event->forecast ? " (forecast)" : "");
    buffer_add(&text, event->hidden_behind ? " (hidden)" : "");
    buffer_add(&text, event->cached ? " (cached)" : "");
    buffer_add(&text, event->consequence ? " (a consequence)" : "");
    return buffer_temporary(&text);
}

typedef struct {
    int result_limit; /* The widest result that the others are aligned with. */
    size_t text_limit;
    bool is_own_graph; /* See show_own_statements(). */
} RowStyle;

static const RowStyle brief_rows = {ROW_WIDTH_LIMIT / 2, 400}, own_statements = {ROW_WIDTH_LIMIT, SIZE_MAX, true};

/* "v1: f32[8,8]", or "" for a row that makes no value. */
static const char *row_result(PyObject *row, const RowStyle *style) {
    if (style->is_own_graph && field_is_true(row, "constant")) {
        return "";
    }
    const char *symbol = field_text(row, "symbol"), *type = field_text(row, "type");
    return symbol[0] && type[0] ? text_format("%s: %s", symbol, type) : symbol;
}

/* The result of a statement that makes several values is long, and so is not aligned in a whole graph. */
static bool is_aligned(const char *result, const RowStyle *style) {
    return result[0] != '\0' && !(style->is_own_graph && result[0] == '(');
}

static const char *row_text(PyObject *row, const RowStyle *style, int result_width) {
    const char *result = row_result(row, style);
    int padding = is_aligned(result, style) ? Py_MAX(result_width - text_width(result), 0) : 0;
    return text_format("%s%*s%s%s%s", result, padding, "", result[0] ? " = " : "",
                       text_cut(field_text(row, "text"), style->text_limit),
                       field_is_true(row, "in_place") ? "  (checked in place)" : "");
}

static const char *row_place(PyObject *row, const RowStyle *style) {
    if (!style->is_own_graph) {
        return place_text(row);
    }
    if (field(row, "file") == NULL) {
        return "<the captured callable>";
    }
    const char *path = field_text(row, "file"), *slash = strrchr(path, '/');
    return place_of(slash ? slash + 1 : path, field_number(row, "line"));
}

/* A few very long rows must not push all the others apart. */
static int widen(int width, const char *text, int limit) {
    return text_width(text) <= limit ? Py_MAX(width, text_width(text)) : width;
}

static void show_styled_rows(PyObject *rows, const RowStyle *style) {
    int result_width = 0, width = 0;
    FOR_EACH(row, rows) {
        TEXT_SCOPE;
        const char *result = row_result(row, style);
        result_width = widen(result_width, is_aligned(result, style) ? result : "", style->result_limit);
    }
    FOR_EACH(row, rows) {
        TEXT_SCOPE;
        width = widen(width, row_text(row, style, result_width), ROW_WIDTH_LIMIT);
    }
    FOR_EACH(row, rows) {
        TEXT_SCOPE;
        const char *text = row_text(row, style, result_width), *place = row_place(row, style);
        say("  %s", text);
        if (place[0] != '\0') {
            say("%*s  ", Py_MAX(width - text_width(text), 0), "");
            say_styled(STYLE_PLACE, "%s", place);
        }
        say("\n");
    }
}

void show_rows(PyObject *rows) {
    show_styled_rows(rows, &brief_rows);
}

void show_own_statements(PyObject *rows) {
    show_styled_rows(rows, &own_statements);
}

int show_last_statement(Target *target) {
    OWNED graph = target->type->graph ? target->type->graph(target) : Py_NewRef(Py_None);
    if (graph == NULL || graph == Py_None) {
        return graph ? 0 : -1;
    }
    OWNED entry = graph_entry(target->type, graph);
    OWNED statements = entry ? graph_entry_part(entry, GRAPH_STATEMENTS) : NULL;
    if (length_of(statements) > 0) {
        say("  %s\n", row_text(item_at(statements, length_of(statements) - 1), &brief_rows, 0));
    }
    return statements ? 0 : -1;
}
