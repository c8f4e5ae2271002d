#include "debugger/triage/logs/log.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/triage/logs/parsers.h"

/* Past either limit, every open record is ended early. A closed record keeps a small buffer for the next. */
enum { VOICES_LIMIT = 16384, OPEN_BYTES_LIMIT = 24 << 20, KEPT_BYTES = 1 << 14, FEW_VOICES = 64 };

static const char *const kind_names[] = {
    [LOG_TORCH_LOGS] = "TORCH_LOGS",           [LOG_TORCH_TRACE] = "TORCH_TRACE",    [LOG_PADDLE] = "Paddle SOT log",
    [LOG_PADDLE_REPORT] = "Paddle SOT report", [LOG_TRACEBACK] = "Python traceback", [LOG_CRASH] = "native crash"};

struct Log {
    CauseCounts cause_counts;
    PyObject *numbers; /* (rank, process) as one int -> an index in `voices`. */
    Voice **voices;
    long voice_count;
    Voice *plain; /* The voice of the latest line that is not torch's. */
    Voice *torch; /* The voice of the latest line of torch's. */
    size_t open_bytes;
    unsigned kinds;
    PyObject *ranks;
    int last_rank;
};

void log_recognise(Voice *voice, LogKind kind, int rank) {
    Log *log = voice->log;
    log->kinds |= 1U << kind;
    if (rank >= 0 && rank != log->last_rank && PySet_GET_SIZE(log->ranks) < SIGHTINGS_LIMIT) {
        OWNED number = PyLong_FromLong(log->last_rank = rank);
        (void)(number != NULL && PySet_Add(log->ranks, number));
    }
}

void record_add(Voice *voice, Record *record, const LogLine *line) {
    if (!record_is_open(record)) {
        record->first = *line;
        record->first.text = (StringView){0};
        record->first.step = voice->step;
    }
    record->last_line = line->number;
    record->size += line->text.length + 1;
    if (record->size <= RECORD_LIMIT) {
        buffer_add_view(&record->text, line->text);
        buffer_append(&record->text, "\n", 1);
        voice->log->open_bytes += line->text.length + 1;
    }
}

void record_close(Voice *voice, Record *record) {
    voice->log->open_bytes -= Py_MIN(voice->log->open_bytes, record->text.length);
    record->size = record->text.length = 0;
    if (record->text.capacity > KEPT_BYTES || voice->log->voice_count > FEW_VOICES) {
        free(buffer_take(&record->text));
    }
}

static void end_voices(Log *log);

static Voice *voice_of(Log *log, int rank, int process) {
    OWNED key = PyLong_FromLongLong((long long)process * (1LL << 32) + rank);
    long index = key ? number_of(PyDict_GetItem(log->numbers, key)) : -1;
    if (index < 0) {
        if (log->voice_count == VOICES_LIMIT) {
            end_voices(log);
        }
        Voice *voice = allocate(1, sizeof *voice);
        *voice = (Voice){
            .log = log, .cause_counts = &log->cause_counts, .rank = rank, .process = process, .torch.last_miss = -1};
        log->voices[index = log->voice_count++] = voice;
        OWNED number = key ? PyLong_FromLong(index) : NULL;
        (void)(number != NULL && PyDict_SetItem(log->numbers, key, number));
    }
    return log->voices[index];
}

static void voice_free(Voice *voice) {
    Buffer *buffers[] = {&voice->torch.record.text, &voice->torch.header,     &voice->torch.last_missed,
                         &voice->torch.compilation, &voice->torch.miss.text,  &voice->traceback.record.text,
                         &voice->crash.record.text, &voice->crash.previous,   &voice->torch.unplaced_item.text,
                         &voice->styled.heading,    &voice->styled.class_name};
    for (size_t index = 0; index < COUNT_OF(buffers); index++) {
        free(buffers[index]->bytes);
    }
    Py_XDECREF(voice->torch.file_names);
    free(voice);
}

static void end_voices(Log *log) {
    for (long index = 0; index < log->voice_count; index++) {
        TEXT_SCOPE;
        Voice *voice = log->voices[index];
        torch_finish(voice);
        traceback_finish(voice);
        crash_finish(voice);
        paddle_finish(voice);
    }
    for (long index = 0; index < log->voice_count; index++) {
        voice_free(log->voices[index]); /* Not earlier, since one voice may finish another's record. */
    }
    PyDict_Clear(log->numbers);
    log->voice_count = 0;
    log->open_bytes = 0;
    log->plain = log->torch = NULL;
}

/* Handles a line that repeats the header of the one before, as most of torch's do. Returns false for any other. */
static bool continues_torch_record(Log *log, LogLine *line) {
    const Voice *voice = log->torch;
    StringView header = voice ? view_in(&voice->torch.header) : (StringView){0};
    if (header.length == 0 || voice->rank != line->rank || line->text.length < header.length ||
        memcmp(line->text.start, header.start, header.length) != 0 || voice->torch.has_payload) {
        return false;
    }
    LogLine rest = *line;
    rest.text = view_from(line->text, header.length);
    (void)view_take(&rest.text, " ");
    /* A line that is not indented may open a new record all the same. */
    if (rest.text.length > 0 && rest.text.start[0] != ' ') {
        return false;
    }
    torch_continue(log->torch, &rest);
    return true;
}

static Voice *plain_voice(Log *log, const LogLine *line) {
    if (log->plain == NULL || log->plain->rank != line->rank || log->plain->process != line->process) {
        log->plain = voice_of(log, line->rank, line->process);
    }
    return log->plain;
}

static void read_torch_line(Log *log, const LogLine *line, const TorchHeader *header) {
    int process = header->is_bare ? line->process : header->process;
    if (log->torch == NULL || log->torch->rank != line->rank || log->torch->process != process) {
        log->torch = voice_of(log, line->rank, process);
    }
    torch_line(log->torch, line, header);
    if (log->torch->torch.has_payload || log->torch->torch.read == dynamo_read_limit) {
        Voice *voice = plain_voice(log, line); /* This may end all the other voices. */
        voice->logger = log->torch;
    }
}

static void read_plain_line(Voice *voice, LogLine *line) {
    if (voice->logger != NULL && voice->logger->torch.has_payload &&
        (view_take(&line->text, "\t") || view_take(&line->text, " \t"))) {
        torch_continue(voice->logger, line);
    } else if (voice->styled.stage != STYLED_NONE && styled_line(voice, line)) {
        /* The source that such a traceback shows may look like anything. */
    } else if (!paddle_report_line(voice, line) && !paddle_line(voice, line) && !crash_line(voice, line) &&
               !torch_plain_line(voice, line) && !styled_line(voice, line)) {
        (void)traceback_line(voice, line);
    }
}

static void read_line(Log *log, LogLine *line) {
    if (log->open_bytes > OPEN_BYTES_LIMIT) {
        end_voices(log);
    }
    line_prefix_strip(line);
    if (continues_torch_record(log, line)) {
        return;
    }
    TorchHeader header;
    if (line_prefix_take_torch_header(line, &header)) {
        read_torch_line(log, line, &header);
    } else {
        read_plain_line(plain_voice(log, line), line);
    }
}

static int note_results(Log *log, Input *input, PyObject *imported) {
    PyObject *problems = field(imported, "problems");
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++) {
        if ((log->kinds & 1U << kind) && list_add(field(imported, "kinds"), string_from(kind_names[kind])) < 0) {
            return -1;
        }
    }
    const CauseCounts *cause_counts = &log->cause_counts;
    if (cause_counts->unreadable > 0) {
        (void)list_add(problems, string_from(text_format(
                                     "passed over %s cut off, damaged or of an unknown form, the first at line %ld",
                                     text_count(cause_counts->unreadable, "record"), cause_counts->unreadable_line)));
    }
    if (cause_counts->dropped > 0) {
        (void)list_add(problems, string_from(text_format(
                                     "left out %s: one log may have %d causes, and %d pairs of a cause and a rank",
                                     text_count(cause_counts->dropped, "record"), CAUSES_LIMIT, SIGHTINGS_LIMIT)));
    }
    if (PyErr_Occurred() || field_set(imported, "ranks", PySequence_List(log->ranks)) < 0) {
        return -1;
    }
    return field_set(imported, "sightings", counts_sightings(cause_counts, input->modified));
}

int log_read(Input *input, int rank, PyObject *imported) {
    OWNED numbers = PyDict_New();
    OWNED ranks = numbers ? PySet_New(NULL) : NULL;
    if (ranks == NULL) {
        return -1;
    }
    Log log = {.numbers = numbers, .ranks = ranks, .last_rank = -1, .voices = allocate(VOICES_LIMIT, sizeof(Voice *))};
    long number = 0;
    for (StringView lines; !PyErr_Occurred() && input_take_lines(input, &lines) > 0;) {
        TEXT_SCOPE;
        secrets_learn_text(lines, TEXT_IS_PROSE); /* The name of a secret may be far from the cause that quotes it. */
        bool ends_cut = input->ended && !view_ends(lines, "\n");
        while (lines.length > 0) {
            LogLine line = {.text = view_take_line(&lines), .number = ++number, .rank = rank, .process = -1};
            line.is_cut = ends_cut && lines.length == 0;
            read_line(&log, &line);
        }
    }
    PyObject *failure = PyErr_GetRaisedException();
    end_voices(&log);
    if (failure != NULL) {
        PyErr_SetRaisedException(failure);
    }
    int status = PyErr_Occurred() ? -1 : note_results(&log, input, imported);
    counts_clear(&log.cause_counts);
    free(log.voices);
    return status;
}
