/* debugger/triage/logs/traceback.c: Python's tracebacks. */
#include "debugger/triage/logs/parsers.h"

#include "debugger/reports/normalize.h"

#define CAUSED "The above exception was the direct cause of the following exception:"
#define DURING "During handling of the above exception, another exception occurred:"

/* Nothing marks the end of a message, so a record ends after this many lines with no frame among them. */
enum { IDLE_LIMIT = 100, SURE_LIMIT = 4 };

/* A frame among the first lines of a log, with no opening, is the tail of a traceback. */
enum { TAIL_LINES = 4 };

static const char *const exception_endings[] = {"Error", "Exception", "Interrupt", "Exit", "Warning", "Iteration"};

/* What launchers and the other ranks say when one process has failed, which is no cause of its own. */
static const char *const aftermaths[] = {
    "ChildFailedError",
    "ProcessRaisedException",
    "ProcessExitedException",
    "SignalException",
    "Connection closed by peer",
    "Connection reset by peer",
    "NCCL communicator was aborted",
    "collective operation timeout",
    "See root cause above",
    "See stack trace for root cause",
    "EngineDeadError",
};

StringView raised_class(const Raised *raised) {
    return view_has(raised->type, ".") ? view_after_last(raised->type, ".") : raised->type;
}

StringView raised_summary(const Raised *raised) {
    StringView text = raised->text, message = view_trim(view_take_line(&text));
    Buffer summary = {0};
    buffer_add_view(&summary, raised_class(raised));
    buffer_add(&summary, message.length > 0 ? ": " : "");
    buffer_add_view(&summary, message);
    return view_of(buffer_temporary(&summary));
}

Witness traceback_witness(const Record *record) {
    return record->first.is_logged ? WITNESS_ERROR : WITNESS_RECORD;
}

/* The name with which a line starts if it has the form of an exception's, or else nothing. */
static StringView type_in(StringView line) {
    size_t length = 0;
    while (length < line.length && (Py_ISALNUM(line.start[length]) || strchr("_.<>", line.start[length]) != NULL)) {
        length++;
    }
    bool is_name = length > 0 && !Py_ISDIGIT(line.start[0]) && line.start[length - 1] != '.';
    return is_name && (length == line.length || line.start[length] == ':') ? (StringView){line.start, length}
                                                                           : (StringView){0};
}

/* Whether a name is surely an exception's. The program's own "Epoch: 3" has the same form, so any other name is
 * believed only if nothing better follows. */
static bool is_surely_type(StringView type) {
    for (size_t index = 0; index < COUNT_OF(exception_endings); index++) {
        if (view_ends(type, exception_endings[index])) {
            return true;
        }
    }
    return view_has(type, ".") && Py_ISUPPER(view_after_last(type, ".").start[0]);
}

static bool read_raised(StringView section, Raised *raised) {
    *raised = (Raised){0};
    for (StringView rest = section; rest.length > 0;) {
        StringView from = rest, line = view_take_line(&rest), type = type_in(line);
        if (type.length > 0 && (raised->type.length == 0 || is_surely_type(type))) {
            *raised = (Raised){type, view_from(from, type.length), {section.start, section.length - from.length}};
            (void)(view_take(&raised->text, ":") && view_take(&raised->text, " "));
            if (is_surely_type(type)) {
                break;
            }
        } else if (view_starts(line, "  File \"")) {
            raised->type.length = 0;
        }
    }
    return raised->type.length > 0;
}

StringView traceback_find_exception(StringView text) {
    Raised raised;
    if (read_raised(view_before(text, "from user code:"), &raised)) {
        text = view_from(text, raised.type.start - text.start);
    }
    return view_first_line(text);
}

void traceback_read(StringView text, Chain *chain) {
    chain->count = 0;
    bool is_caused = false;
    for (text = view_after(text, TRACEBACK_OPENING); text.start != NULL;) {
        StringView section = {text.start, 0}, line = {0};
        while (text.length > 0 && !view_is(line = view_trim(view_take_line(&text)), CAUSED) && !view_is(line, DURING)) {
            section.length = text.start - section.start;
        }
        Raised raised;
        if (read_raised(section, &raised)) {
            raised.is_caused = is_caused;
            chain->count -= chain->count == CHAIN_LIMIT;
            chain->links[chain->count++] = raised;
        }
        is_caused = view_is(line, CAUSED);
        text = text.length > 0 ? text : (StringView){0};
    }
}

/* The place is the innermost of the user's own frames, since a library raises the same error for many callers. */
static Finding crash_of(const Raised *raised) {
    Finding finding = {.kind = EVENT_CRASH,
                       .reason = reason_from(raised_class(raised)),
                       .message = raised_summary(raised),
                       .frames = raised->frames,
                       .fatal = true};
    bool is_own = false;
    Place place;
    for (StringView frames = raised->frames; frames_next(&frames, &place);) {
        bool is_installed = path_within_installation(place.file).start != NULL;
        finding.place = is_installed && is_own ? finding.place : place;
        is_own |= !is_installed;
    }
    for (size_t index = 0; index < COUNT_OF(aftermaths); index++) {
        finding.incidental |= view_has(finding.message, aftermaths[index]);
    }
    return finding;
}

/* `raise ... from` names a root cause. An exception that merely happens in a handler is a cause of its own. */
static void add_exception(Voice *voice, Record *record, const Chain *chain) {
    int root = chain->count - 1;
    const Raised *last = &chain->links[root];
    while (root > 0 && chain->links[root].is_caused && frames_last(chain->links[root - 1].frames).line > 0) {
        root--;
    }
    Record shown = *record; /* What follows the message is the program's own. */
    shown.size = shown.text.length = last->text.start + view_before(last->text, "\n").length - record->text.bytes;
    Finding finding = crash_of(&chain->links[root]);
    finding.witness = traceback_witness(record);
    long cause = counts_add(voice->cause_counts, &shown, &finding);
    while (++root < chain->count) {
        Finding consequence = crash_of(&chain->links[root]);
        counts_add_consequence(voice->cause_counts, cause, &consequence);
    }
}

void traceback_finish(Voice *voice) {
    TracebackState *state = &voice->traceback;
    Record *record = &state->record;
    if (!record_is_open(record)) {
        return;
    }
    Chain chain;
    traceback_read(view_in(&record->text), &chain);
    record->last_line = state->last_sure_line;
    if (chain.count == 0) {
        counts_skip(voice->cause_counts, record);
    } else if (!paddle_add_exception(voice, record, &chain)) {
        log_recognise(voice, LOG_TRACEBACK, record->first.rank);
        if (!dynamo_add_exception(voice, record, &chain)) {
            add_exception(voice, record, &chain);
        }
    }
    record_close(voice, record);
}

static void begin(Voice *voice, const LogLine *line, StringView text) {
    TracebackState *state = &voice->traceback;
    if (!state->expects_chained) {
        traceback_finish(voice);
    }
    state->prefix_width = text.length - strlen(TRACEBACK_OPENING);
    state->expects_frame = true;
    state->expects_chained = false;
    state->is_quoted = false;
    state->idle = 0;
    LogLine opening = *line;
    opening.is_logged |= state->prefix_width > 0;
    opening.text = view_of(TRACEBACK_OPENING);
    record_add(voice, &state->record, &opening);
}

/* Opens a record at a line that shows a traceback to have lost its start: one of torch's exceptions, alone or as pytest
 * quotes it, or a frame at the top of the log. */
static bool begin_headless(Voice *voice, const LogLine *line) {
    StringView text = line->text;
    bool is_quoted = view_take(&text, "E   ");
    text = is_quoted ? view_trim(text) : text;
    bool is_torch = view_starts(text, "torch._dynamo.exc.") || view_starts(text, "torch._inductor.exc.") ||
                    view_starts(text, "torch.fx.experimental.symbolic_shapes.");
    if (is_torch ? type_in(text).length == 0 : line->number > TAIL_LINES || !view_starts(text, "  File \"")) {
        return false;
    }
    begin(voice, line, view_of(TRACEBACK_OPENING));
    voice->traceback.prefix_width = text.start - line->text.start;
    voice->traceback.expects_frame = false;
    voice->traceback.is_quoted = is_quoted;
    return true;
}

bool traceback_line(Voice *voice, const LogLine *line) {
    TracebackState *state = &voice->traceback;
    LogLine kept = *line;
    while (view_drop(&kept.text, " ")) {
    }
    /* The members of a group follow it, each with a traceback of its own. */
    if (view_ends(kept.text, TRACEBACK_OPENING) && !view_ends(kept.text, "Exception Group " TRACEBACK_OPENING)) {
        begin(voice, line, kept.text);
        return true;
    }
    if (state->is_quoted && !view_starts(kept.text, "E")) {
        state->is_quoted = false;
        traceback_finish(voice);
    }
    if (!record_is_open(&state->record) && !begin_headless(voice, line)) {
        return false;
    }
    StringView text = view_from(kept.text, Py_MIN(state->prefix_width, kept.text.length));
    if (state->expects_frame && !view_starts(text, "  File \"")) {
        state->prefix_width = 0;
    }
    kept.text = state->prefix_width > 0 ? text : kept.text;
    state->expects_frame = false;
    bool chains =
        view_is(kept.text, CAUSED) || view_is(kept.text, DURING) || view_ends(kept.text, "Origin Exception is:");
    state->expects_chained |= chains;
    state->idle = chains || view_starts(view_trim(kept.text), "File \"") ? 0 : state->idle + 1;
    /* A frame is followed by its statement, its carets and at last the message; the rest may be the program's. */
    StringView type = type_in(kept.text);
    state->has_message &= state->idle > 0;
    if (state->idle <= SURE_LIMIT && (!state->has_message || is_surely_type(type))) {
        state->last_sure_line = line->number;
        state->has_message = is_surely_type(type);
    }
    /* A pasted traceback often lacks its last line end, so a last line that names an exception is believed. An item of
     * a list, such as a failed guard, is left for its reader to judge. */
    bool is_item = view_starts(view_trim(kept.text), "- ");
    if (line->is_cut && !is_item && !is_surely_type(type) && !view_has(view_before(kept.text, " "), ":")) {
        return true;
    }
    state->record.first.is_cut = line->is_cut && is_item;
    record_add(voice, &state->record, &kept);
    if (state->idle > IDLE_LIMIT || state->record.size > RECORD_LIMIT) {
        state->expects_chained = false;
        traceback_finish(voice);
    }
    return true;
}
