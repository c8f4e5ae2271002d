/* debugger/triage/logs/paddle_report.c: the reports that SOT_COLLECT_INFO asks of Paddle SOT. A log of a high enough
 * level has told the same with more detail, and the reports in such a log are skipped. */
#include "debugger/reports/normalize.h"
#include "debugger/support/json.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/logs/parsers.h"

#define BREAKS "BreakGraphReasonInfo (breakgraph_reason):"
#define COMPILES "CompileCountInfo (compile_count):"

enum { IDLE_LIMIT = 20 };

/* Counts recompiles from lines of "NAME (FILE:LINE): COUNT". A resume function is left out, since it is compiled again
 * only because its function is. */
static void add_compiles(Voice *voice, const Record *record) {
    StringView parts[PARTS_LIMIT];
    for (StringView text = view_in(&record->text); text.length > 0;) {
        if (view_match(view_trim(view_take_line(&text)), "* (*:%): %", parts) && view_number(parts[3]) > 1 &&
            view_same(function_original(parts[0]), parts[0])) {
            Finding finding = {.kind = EVENT_GUARD_MISS,
                               .translator = "paddle",
                               .reason = "recompiled",
                               .message = view_of("the function was translated again"),
                               .hint = view_of("SOT_LOG_LEVEL=2 shows the guards that failed"),
                               .place = {.function = parts[0], .file = parts[1], .line = view_number(parts[2])},
                               .at_function = true,
                               .repeats = view_number(parts[3]) - 2};
            (void)counts_add(voice->cause_counts, record, &finding);
        }
    }
}

/* A new dict of class -> [reason], from "CLASS (COUNT):" and a reason after each tab. */
static PyObject *read_plain(StringView text) {
    OWNED classes = PyDict_New();
    StringView parts[PARTS_LIMIT];
    PyObject *reasons = NULL;
    while (classes != NULL && text.length > 0) {
        StringView line = view_take_line(&text);
        if (view_match(line, "* (%):", parts) && !view_has(parts[0], " ") && !view_has(parts[0], "\t")) {
            if (field_set(classes, view_text(parts[0]), reasons = PyList_New(0)) < 0) {
                return NULL;
            }
            continue;
        }
        while (view_starts(text, "  ")) {
            line.length = view_take_line(&text).length > 0 ? (size_t)(text.start - line.start) : line.length;
        }
        if (reasons != NULL && list_add(reasons, view_string(view_trim(line))) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(classes);
}

/* Like read_plain(), from base64 of JSON, as SOT_SERIALIZE_INFO writes it. */
static PyObject *read_serialized(StringView encoded) {
    OWNED bytes = call_python("base64", "b64decode", "y#", encoded.start, (Py_ssize_t)encoded.length);
    OWNED document = json_data(bytes);
    PyErr_Clear();
    PyObject *classes = field(document, "breakgraph_reason");
    return classes && PyDict_Check(classes) ? Py_NewRef(classes) : NULL;
}

/* Finds the function of each break. Paddle counts the errors that it makes, and each inlined call wraps one more around
 * the first. The innermost wrapper names the function: `functions` gets message -> a list of such wrappers. */
static int find_functions(PyObject *classes, PyObject *functions) {
    OWNED lists = PyDict_Values(classes);
    FOR_EACH(reasons, lists) {
        FOR_EACH(reason, reasons) {
            StringView text = view_of(bytes_of(reason));
            Place place;
            if (paddle_is_wrapper(view_take_line(&text), &place) && !paddle_is_wrapper(view_first_line(text), &place)) {
                const char *message = view_text(view_first_line(text));
                if ((field(functions, message) == NULL && field_set(functions, message, PyList_New(0)) < 0) ||
                    list_add(field(functions, message), Py_NewRef(reason)) < 0) {
                    return -1;
                }
            }
        }
    }
    return 0;
}

static void add_breaks(Voice *voice, const Record *record) {
    StringView text = view_after(view_in(&record->text), BREAKS);
    OWNED classes =
        view_has(text, "<sot>") ? read_serialized(view_before(view_after(text, "<sot>"), "</sot>")) : read_plain(text);
    OWNED functions = classes ? PyDict_New() : NULL;
    OWNED pairs = functions && find_functions(classes, functions) == 0 ? PyDict_Items(classes) : NULL;
    if (pairs == NULL) {
        counts_skip(voice->cause_counts, record);
    }
    FOR_EACH(pair, pairs) {
        FOR_EACH(reason, item_at(pair, 1)) {
            StringView message = view_first_line(view_of(bytes_of(reason)));
            Finding finding = paddle_break(message, view_of(bytes_of(item_at(pair, 0))));
            if (message.length == 0 || paddle_is_wrapper(message, &finding.place)) {
                continue;
            }
            PyObject *wrappers = field(functions, view_text(message));
            OWNED wrapper = length_of(wrappers) > 0 ? PyObject_CallMethod(wrappers, "pop", NULL) : NULL;
            finding.at_function = paddle_is_wrapper(view_first_line(view_of(bytes_of(wrapper))), &finding.place);
            finding.witness = WITNESS_SUMMARY;
            (void)counts_add(voice->cause_counts, record, &finding);
        }
    }
}

void paddle_report_finish(Voice *voice) {
    PaddleState *state = voice->paddle;
    Record *record = &state->report;
    if (!record_is_open(record) || PyErr_Occurred()) {
        return;
    }
    bool is_breaks = view_starts(view_trim(view_in(&record->text)), BREAKS);
    if (is_breaks && !state->has_instructions) {
        add_breaks(voice, record);
    } else if (!is_breaks && !state->has_log) {
        add_compiles(voice, record);
    }
    if (record->size > RECORD_LIMIT) {
        counts_skip(voice->cause_counts, record);
    }
    record_close(voice, record);
}

/* A last line that has no end is whole if an earlier one says the same. */
static bool repeats_earlier(const Record *record, StringView text) {
    return view_has(view_in(&record->text), text_format("%s\n", view_text(text)));
}

bool paddle_report_line(Voice *voice, const LogLine *line) {
    StringView text = view_trim(line->text), parts[PARTS_LIMIT];
    if (view_is(text, BREAKS) || view_is(text, COMPILES)) {
        paddle_state(voice)->report_idle = 0;
        paddle_report_finish(voice);
        log_recognise(voice, LOG_PADDLE_REPORT, line->rank);
        record_add(voice, &voice->paddle->report, line);
        return true;
    }
    PaddleState *state = voice->paddle;
    if (state == NULL || !record_is_open(&state->report)) {
        return false;
    }
    if (view_ends(text, "call last):") || view_ends(text, "call first):") || state->report_idle++ > IDLE_LIMIT) {
        paddle_report_finish(voice);
    } else if (view_match(text, "<sot>*</sot>", parts) ||
               ((!line->is_cut || repeats_earlier(&state->report, text)) && text.length > 0 &&
                (Py_ISSPACE(line->text.start[0]) || view_match(text, "* (%):", parts)))) {
        record_add(voice, &state->report, line);
        state->report_idle = 0;
        return true;
    }
    return false;
}
