/* debugger/triage/logs/torch_log.c: cuts the lines of TORCH_LOGS and TORCH_TRACE into records. */
#include "debugger/support/json.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/logs/parsers.h"

/* TAIL_LENGTH is enough for the keys that every record has, which come last. */
enum { FILE_NAMES_LIMIT = 20000, TAIL_LENGTH = 160, METRICS_HEAD_LENGTH = 2048 };

/* Nothing marks the end of a bare record, so it ends after this many lines in a row that are not indented. */
enum { BARE_IDLE_LIMIT = 20 };

static void keep_guards(Voice *voice, Record *record);

static void read_unknown(Voice *voice, Record *record) {
    counts_skip(voice->cause_counts, record);
}

static void read_nothing(Voice *voice, Record *record) {
}

typedef struct {
    const char *opening;
    void (*read)(Voice *, Record *);
} Opener;

static const Opener text_openers[] = {
    {"Graph break from `Tensor.item()`", dynamo_read_item_warning},
    {"Graph break in user code at ", dynamo_read_break},
    {"Graph break (user stack suppressed", dynamo_read_break},
    {"Graph break (details suppressed)", dynamo_read_break},
    {"Graph break: ", dynamo_read_break},
    {"Recompiling function ", dynamo_read_recompile},
    {"('Recompiling function ", dynamo_read_recompile},
    {"torch._dynamo hit config.", dynamo_read_limit},
    {"WON'T CONVERT ", dynamo_read_error},
    {NULL},
};

/* What the logs of breaks and recompiles hold besides: torch 2.2 lists the settings that it restores. */
static const Opener other_records[] = {
    {"Current config does not match", read_nothing},
    {"* ", read_nothing},
    {NULL, read_unknown},
};

/* In a format of the user's own, a record is known by these words, wherever they are in the line. */
static const char *const telling_words[] = {"Graph break ", "Recompiling function ", "torch._dynamo hit config.",
                                            "WON'T CONVERT "};

static const Opener artifacts[] = {
    {"dynamo_graph_break_reason\"", dynamo_read_break},
    {"recompile_reasons\"", keep_guards},
    {"dynamo_error\"", dynamo_read_error},
    {NULL},
};

static const Opener *opener_of(const Opener *openers, StringView text) {
    while (openers->opening != NULL && !view_starts(text, openers->opening)) {
        openers++;
    }
    return openers;
}

static void finish_record(Voice *voice) {
    TorchState *torch = &voice->torch;
    if (record_is_open(&torch->record)) {
        torch->read(voice, &torch->record);
        record_close(voice, &torch->record);
    }
    torch->read = NULL;
    torch->has_payload = torch->is_bare = torch->holds_traceback = false;
    torch->bare_idle = 0;
}

/* NULL for text that is not JSON, as when the log was cut. Only an error such as Ctrl-C stays set. */
static PyObject *parse_quietly(StringView text) {
    if (PyErr_Occurred()) {
        return NULL;
    }
    OWNED string = view_string(text);
    PyObject *data = json_data(string);
    if (PyErr_ExceptionMatches(PyExc_ValueError) || PyErr_ExceptionMatches(PyExc_RecursionError)) {
        PyErr_Clear();
    }
    return data;
}

/* Temporary text; absent for anything but a str. */
static StringView view_of_string(PyObject *value) {
    return view_of(value != NULL && PyUnicode_Check(value) ? bytes_of(value) : NULL);
}

/* ---- TORCH_TRACE names the function only in the record after its failed guards ---- */

static void finish_miss(Voice *voice, Place function) {
    Record *miss = &voice->torch.miss;
    if (!record_is_open(miss)) {
        return;
    }
    /* Several guards are a JSON list, and one is plain text. */
    StringView guards = view_in(&miss->text);
    OWNED list = view_starts(guards, "[") ? parse_quietly(guards) : NULL;
    StringView first = view_of_string(item_at(list, 0));
    dynamo_add_miss(voice, miss, first.start ? first : guards, function, WITNESS_RECORD);
    record_close(voice, miss);
}

static void keep_guards(Voice *voice, Record *record) {
    finish_miss(voice, (Place){0});
    record_swap(record, &voice->torch.miss);
    voice->torch.miss.first.step += voice->step < INT_MAX;
}

/* {"str": [PATH, NUMBER]} */
static void note_file_name(TorchState *torch, PyObject *pair) {
    StringView path = view_of_string(item_at(pair, 0));
    long number = number_of(item_at(pair, 1));
    torch->file_names = torch->file_names ? torch->file_names : PyDict_New();
    if (path.start != NULL && path.length < PATH_MAX && number >= 0 && torch->file_names != NULL &&
        PyDict_GET_SIZE(torch->file_names) < FILE_NAMES_LIMIT) {
        (void)field_set(torch->file_names, text_format("%ld", number), PyBytes_FromString(path.start));
    }
}

/* {"dynamo_start": {"stack": [..., {"line": N, "name": NAME, "filename": NUMBER}]}} */
static void note_start(Voice *voice, PyObject *start) {
    PyObject *stack = field(start, "stack"), *frame = item_at(stack, length_of(stack) - 1);
    PyObject *file = field(voice->torch.file_names, text_format("%ld", field_number(frame, "filename")));
    long line = field_number(frame, "line");
    finish_miss(voice, (Place){.file = view_of(file ? PyBytes_AS_STRING(file) : NULL),
                               .function = view_of_string(field(frame, "name")),
                               .line = (int)Py_MIN(Py_MAX(line, 0), INT_MAX)});
}

/* Begins a record of TORCH_TRACE. Only a few kinds are parsed, since nearly all of a trace is of no interest. */
static void begin_structured(Voice *voice, const LogLine *line) {
    TorchState *torch = &voice->torch;
    StringView text = line->text;
    torch->has_payload = view_has(view_from(text, text.length - Py_MIN(text.length, TAIL_LENGTH)), "\"has_payload\"");
    voice->step += view_starts(text, "{\"dynamo_start\"") && voice->step < INT_MAX - 1;
    if (view_take(&text, "{\"artifact\": {\"name\": \"")) {
        torch->read = opener_of(artifacts, text)->read;
    } else if (view_starts(text, "{\"compilation_metrics\"")) {
        dynamo_read_metrics(voice, (StringView){text.start, Py_MIN(text.length, METRICS_HEAD_LENGTH)});
    } else if (view_starts(text, "{\"str\"") ||
               (view_starts(text, "{\"dynamo_start\"") && record_is_open(&torch->miss))) {
        OWNED object = parse_quietly(text);
        if (object != NULL && text.start[2] == 's') {
            note_file_name(torch, field(object, "str"));
        } else if (object != NULL) {
            note_start(voice, field(object, "dynamo_start"));
        }
    }
    StringView tail = view_from(text, text.length - Py_MIN(text.length, TAIL_LENGTH));
    torch->opening = *line;
    torch->opening.rank = view_has(tail, ", \"rank\": ") ? view_number(view_after(tail, ", \"rank\": ")) : line->rank;
    log_recognise(voice, LOG_TORCH_TRACE, torch->opening.rank);
}

/* Whether each record with this tag tells of an event. */
static bool is_event_tag(StringView tag) {
    return view_is(tag, "graph_breaks") || view_starts(tag, "recompiles");
}

static void begin_record(Voice *voice, const LogLine *line, const TorchHeader *header, const Opener *opener) {
    TorchState *torch = &voice->torch;
    finish_record(voice);
    buffer_set(&torch->header, header->is_bare ? (StringView){0} : header->whole);
    if (header->compilation.length > 0 && !view_same(header->compilation, view_in(&torch->compilation))) {
        buffer_set(&torch->compilation, header->compilation);
        voice->step += voice->step < INT_MAX;
    } else if (header->compilation.length == 0 && opener->read == dynamo_read_recompile) {
        voice->step += voice->step < INT_MAX;
    }
    bool is_unknown = opener->read == NULL && is_event_tag(header->tag);
    torch->read = is_unknown ? opener_of(other_records, line->text)->read : opener->read;
    torch->is_bare = header->is_bare;
    torch->opening = *line;
}

void torch_line(Voice *voice, const LogLine *line, const TorchHeader *header) {
    TorchState *torch = &voice->torch;
    const Opener *opener = opener_of(text_openers, line->text);
    bool is_structured = header->tag.start == NULL && view_starts(line->text, "{\"");
    /* The warning about `.item()` quotes the opening of a break. */
    bool opens =
        opener->read != NULL && !(torch->read == dynamo_read_item_warning && view_starts(line->text, "Graph break: "));
    if (opens || is_structured || header->is_bare || !view_same(header->whole, view_in(&torch->header))) {
        begin_record(voice, line, header, opener);
        if (is_structured) {
            begin_structured(voice, line);
            return;
        }
        if (opener->read != NULL || header->tag.start != NULL) {
            log_recognise(voice, LOG_TORCH_LOGS, line->rank);
        }
    }
    torch_continue(voice, line);
}

/* Begins a bare record at the words that open one. An exception that quotes them is left to its traceback. */
static bool begin_unlabelled(Voice *voice, const LogLine *line) {
    for (size_t index = 0; index < COUNT_OF(telling_words); index++) {
        if (!view_has(line->text, telling_words[index])) {
            continue;
        }
        StringView label = view_before(line->text, telling_words[index]);
        LogLine opening = *line;
        opening.text = view_from(line->text, label.length);
        if (opener_of(text_openers, opening.text)->read != NULL && !view_has(label, "Error: ") &&
            !view_has(label, "\"")) {
            torch_line(voice, &opening, &(TorchHeader){.is_bare = true});
            return true;
        }
    }
    return false;
}

/* A traceback that torch logs starts at its own handler. Any other is the program's, and ends the bare record. */
static bool ends_bare_record(Voice *voice, const LogLine *line) {
    TorchState *torch = &voice->torch;
    if (torch->holds_traceback && !view_has(line->text, "torch/_")) {
        finish_record(voice);
        LogLine opening = *line;
        opening.text = view_of(TRACEBACK_OPENING);
        opening.number--;
        (void)traceback_line(voice, &opening);
        return true;
    }
    torch->holds_traceback = view_ends(line->text, TRACEBACK_OPENING);
    torch->bare_idle = view_starts(line->text, " ") || torch->holds_traceback ? 0 : torch->bare_idle + 1;
    if (torch->bare_idle > BARE_IDLE_LIMIT || styled_opening(line->text) != STYLED_NONE) {
        finish_record(voice);
    }
    return !torch->is_bare;
}

bool torch_plain_line(Voice *voice, const LogLine *line) {
    if (begin_unlabelled(voice, line)) {
        return true;
    }
    if (!voice->torch.is_bare || ends_bare_record(voice, line)) {
        return false;
    }
    torch_continue(voice, line);
    return true;
}

void torch_continue(Voice *voice, const LogLine *line) {
    TorchState *torch = &voice->torch;
    if (torch->read == NULL) {
        return;
    }
    bool opens = !record_is_open(&torch->record);
    record_add(voice, &torch->record, line);
    if (opens) {
        torch->opening.step = voice->step;
        torch->record.first = torch->opening;
    }
    torch->record.first.is_cut = line->is_cut;
}

void torch_finish(Voice *voice) {
    finish_record(voice);
    finish_miss(voice, (Place){0});
    dynamo_finish(voice);
}
