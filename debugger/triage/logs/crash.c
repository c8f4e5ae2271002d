/* debugger/triage/logs/crash.c: what a process leaves behind when native code ends it. */
#include "debugger/triage/logs/parsers.h"

#include "debugger/reports/normalize.h"

enum { IDLE_LIMIT = 20, CLASSING_FRAMES = 5, PYTHON_FRAMES_LIMIT = 12 };

/* One crash may print each of these in turn: its own message, a stack dump, and the shell's notice. */
typedef enum { STAGE_MESSAGE, STAGE_DUMP, STAGE_NOTICE } Stage;

typedef struct {
    const char *pattern;
    const char *roles; /* For each wildcard: f(ile), l(ine), n(ame), m(essage), or - for nothing. */
    Stage stage;
    const char *reason; /* NULL if the message gives the reason. */
} Marker;

#define ASSERTION STAGE_MESSAGE, "assertion_failed"
#define UNREACHABLE STAGE_MESSAGE, "unreachable"

/* The lines that mark a crash. Of those that one crash has, the earliest in this table decides its reason. */
static const Marker markers[] = {
    {"*:%: *: block: [*] Assertion `*` failed.", "fln-m", ASSERTION},
    {"*:%: *: Assertion `*' failed.", "flnm", ASSERTION},
    {"*:%: *: Assertion '*' failed.", "flnm", ASSERTION},
    {"Assertion failed: (*), function *, file *, line %.", "mnfl", ASSERTION},
    {"Assertion failed: * (*: *: %)", "mfnl", ASSERTION},
    {"F% *:%] Check failed: *", "-flm", ASSERTION},
    {"UNREACHABLE executed at *:%!", "fl", UNREACHABLE},
    {"UNREACHABLE executed!", "", UNREACHABLE},
    {"Fatal Python error: *: Unreachable *", "n", UNREACHABLE},
    {"internal error: entered unreachable code*", "m", UNREACHABLE},
    {"LLVM ERROR: *", "m", STAGE_MESSAGE, "fatal_error"},
    {"terminate called after throwing an instance of '*'", "m", STAGE_MESSAGE, "uncaught_exception"},
    {"==%==ERROR: *Sanitizer: * *", "--m", STAGE_DUMP},
    {"*Fatal Python error: *", "-m", STAGE_DUMP},
    {"FatalError: `*` is detected by the operating system.", "m", STAGE_DUMP},
    {"C++ Traceback (most recent call last):", "", STAGE_DUMP, "stack_dump"},
    {"Stack dump:", "", STAGE_DUMP, "stack_dump"},
    {"*Segmentation fault*(core dumped)*", "", STAGE_NOTICE, "segmentation_fault"},
    {"*Aborted*(core dumped)*", "", STAGE_NOTICE, "aborted"},
    {"*Illegal instruction*(core dumped)*", "", STAGE_NOTICE, "illegal_instruction"},
    {"*Bus error*(core dumped)*", "", STAGE_NOTICE, "bus_error"},
    {"Segmentation fault", "", STAGE_NOTICE, "segmentation_fault"},
};

/* The functions that handle any crash, and so do not tell one from another. */
static const char *const dying_functions[] = {"PrintStackTrace",
                                              "RunSignalHandlers",
                                              "SignalHandler",
                                              "SignalHandle",
                                              "__restore_rt",
                                              "raise",
                                              "abort",
                                              "pthread_kill",
                                              "gsignal",
                                              "__assert",
                                              "faulthandler_",
                                              "__sanitizer",
                                              "__asan",
                                              "__interceptor",
                                              "GetCurrentTraceBackString",
                                              "terminate",
                                              "__cxa_"};

static const Marker *marker_of(StringView line, StringView parts[PARTS_LIMIT]) {
    if (line.length < strlen("Stack dump:")) {
        return NULL;
    }
    /* Nearly every line of a log comes here, and is refused by its first letter and the lack of the words that the
     * patterns with a wildcard at their start have. */
    static bool is_ready, firsts[UCHAR_MAX + 1];
    for (size_t index = 0; !is_ready && index < COUNT_OF(markers); index++) {
        firsts[(unsigned char)markers[index].pattern[0]] = true;
    }
    is_ready = true;
    bool has_clue = view_ends(line, " failed.") || view_has(line, "Fatal Python") || view_has(line, "(core dumped)");
    for (const Marker *marker = markers;
         (has_clue || firsts[(unsigned char)line.start[0]]) && marker < markers + COUNT_OF(markers); marker++) {
        if ((marker->pattern[0] == '*' ? has_clue : marker->pattern[0] == line.start[0]) &&
            view_match(line, marker->pattern, parts)) {
            return marker;
        }
    }
    return NULL;
}

/* The function of a native frame, as LLVM, the sanitizers, gdb, Paddle and glog write one. */
static bool read_native_frame(StringView line, StringView *function) {
    StringView parts[PARTS_LIMIT];
    if (view_match(line, "#% *", parts) || view_match(line, "%   *", parts) || view_match(line, "%  *", parts)) {
        *function = view_trim(parts[1]);
    } else if (view_match(line, "@ *", parts)) {
        *function = view_trim(parts[0]);
    } else {
        return false;
    }
    if (view_has(*function, "0x")) {
        *function = view_trim(view_after(view_after(*function, "0x"), " "));
        (void)view_take(function, "in ");
    }
    (void)view_take(function, "(anonymous namespace)::");
    *function = view_before(view_before(*function, "("), " ");
    return true;
}

static bool is_dying(StringView function) {
    for (size_t index = 0; index < COUNT_OF(dying_functions); index++) {
        if (view_has(function, dying_functions[index])) {
            return true;
        }
    }
    return function.length == 0 || view_starts(function, "/") || view_is(function, "??");
}

/* Adds the names of the innermost few native frames to `identity`. */
static void add_native_frames(Buffer *identity, StringView text) {
    bool innermost_last = view_has(text, "C++ Traceback");
    StringView names[CLASSING_FRAMES], function;
    size_t count = 0;
    while (text.length > 0 && (innermost_last || count < CLASSING_FRAMES)) {
        if (read_native_frame(view_trim(view_take_line(&text)), &function) && !is_dying(function)) {
            names[count++ % CLASSING_FRAMES] = function;
        }
    }
    for (size_t level = 0; level < Py_MIN(count, CLASSING_FRAMES); level++) {
        buffer_add(identity, level > 0 ? " < " : "");
        buffer_add_view(identity, names[innermost_last ? (count - 1 - level) % CLASSING_FRAMES : level]);
    }
}

/* The Python frames of the thread that died, which need not come first in the dump. */
static StringView python_frames(StringView text) {
    StringView frames = view_after(text, view_has(text, "Current thread ") ? "Current thread " : "Stack (most recent");
    return view_before(frames, "Thread 0x");
}

/* Identifies a crash by its stack. The place is the innermost of the user's frames, and the frames within that one are
 * the detail. */
static void class_by_stack(Finding *finding, StringView text, Buffer *identity) {
    add_native_frames(identity, text);
    bool has_native = identity->length > 0;
    StringView frames = finding->frames;
    for (int level = 0; level < PYTHON_FRAMES_LIMIT && frames_next(&frames, &finding->place); level++) {
        if (path_within_installation(finding->place.file).start == NULL) {
            break;
        }
        if (!has_native) {
            buffer_add(identity, identity->length > 0 ? " < " : "");
            buffer_add_view(identity, finding->place.function);
        }
    }
    finding->detail = view_in(identity);
    finding->identity = has_native ? view_in(identity) : (StringView){0};
}

/* Trims a place to a bare file and function. glibc writes "PROGRAM: FILE", glog "TIME THREAD FILE", and a C++ compiler
 * "void ns::f(int) [with T = int]". */
static void tidy_place(Place *place) {
    if (view_has(place->file, ": ")) {
        place->file = view_after_last(place->file, ": ");
    } else if (view_has(place->file, " ") && !view_starts(place->file, "/")) {
        place->file = view_after_last(place->file, " ");
    }
    StringView name = view_before(place->function, "(");
    place->function = view_has(name, " ") ? view_after_last(name, " ") : name;
}

static void class_by_message(Finding *finding, const Marker *marker, StringView text, Buffer *identity) {
    tidy_place(&finding->place);
    StringView said = finding->message;
    if (strcmp(finding->reason, "assertion_failed") == 0) {
        finding->message = view_of(text_format("Assertion `%s' failed", view_text(said)));
    } else if (view_has(text, "what():")) {
        finding->message = said =
            view_of(text_format("%s: %s", view_text(said), view_text(view_first_line(view_after(text, "what():")))));
    } else if (text_starts(marker->pattern, "UNREACHABLE") && !view_starts(text, "UNREACHABLE")) {
        finding->message = said = view_first_line(text);
    } else if (said.length == 0 || text_starts(marker->pattern, "internal")) {
        finding->message = said = view_of(text_format("unreachable code was reached%s", view_text(said)));
    }
    StringView file = finding->place.file;
    buffer_format(identity, "%s %s ", view_text(view_has(file, "/") ? view_after_last(file, "/") : file),
                  view_text(finding->place.function));
    if (strcmp(finding->reason, "assertion_failed") != 0) {
        normalize_text(identity, said);
    } else { /* An expression is source text, so its numbers matter; glog adds the values. */
        buffer_add_view(identity, strstr(marker->pattern, "Check failed") ? view_before(said, " (") : said);
    }
    finding->identity = view_in(identity);
}

static Finding finding_of_marker(const Marker *marker, const StringView parts[PARTS_LIMIT]) {
    Finding finding = {.kind = EVENT_CRASH, .fatal = true, .innermost_first = true};
    for (const char *role = marker->roles; *role != '\0'; role++) {
        StringView part = parts[role - marker->roles];
        finding.place.file = *role == 'f' ? part : finding.place.file;
        finding.place.line = *role == 'l' ? view_number(part) : finding.place.line;
        finding.place.function = *role == 'n' ? part : finding.place.function;
        finding.message = *role == 'm' ? part : finding.message;
    }
    finding.reason = marker->reason ? marker->reason : reason_from(view_before(finding.message, ":"));
    finding.incidental = marker->stage == STAGE_NOTICE || view_is(finding.message, "Termination signal");
    return finding;
}

void crash_finish(Voice *voice) {
    Record *record = &voice->crash.record;
    if (!record_is_open(record)) {
        return;
    }
    const Marker *best = NULL;
    Finding finding = {0};
    StringView text = view_in(&record->text), parts[PARTS_LIMIT];
    for (StringView rest = text; rest.length > 0;) {
        const Marker *marker = marker_of(view_trim(view_take_line(&rest)), parts);
        if (marker != NULL && (best == NULL || marker < best)) {
            finding = finding_of_marker(best = marker, parts);
        }
    }
    /* Paddle writes such a heading in the messages of ordinary exceptions too. */
    if (best != NULL && !text_starts(best->pattern, "C++")) {
        Buffer identity = {0};
        finding.frames = python_frames(text);
        if (best->stage == STAGE_MESSAGE) {
            class_by_message(&finding, best, text, &identity);
        } else {
            class_by_stack(&finding, text, &identity);
        }
        finding.message = finding.message.length > 0 ? finding.message : view_of("the process crashed");
        log_recognise(voice, LOG_CRASH, record->first.rank);
        (void)counts_add(voice->cause_counts, record, &finding);
        free(identity.bytes);
    }
    record_close(voice, record);
    voice->crash.markers = 0;
}

/* Whether a marker begins a second crash. A message is followed by an abort, so any other signal is another crash. */
static bool starts_another(const CrashState *state, const Marker *marker, StringView line) {
    bool is_other_signal = state->stage == STAGE_MESSAGE && (view_has(line, "fault") || view_has(line, "Sanitizer"));
    return marker->stage == STAGE_MESSAGE || (int)marker->stage < state->stage || is_other_signal ||
           (state->markers & 1U << (marker - markers)) != 0;
}

static bool belongs_to_dump(StringView line) {
    StringView function;
    return view_starts(line, "File \"") || view_ends(line, "(most recent call first):") ||
           view_starts(line, "what():") || read_native_frame(line, &function);
}

bool crash_line(Voice *voice, const LogLine *line) {
    CrashState *state = &voice->crash;
    StringView text = view_trim(line->text), parts[PARTS_LIMIT];
    const Marker *marker = marker_of(text, parts);
    if (marker != NULL && !(line->is_cut && marker->stage != STAGE_NOTICE && text_ends(marker->pattern, "*"))) {
        if (starts_another(state, marker, text)) {
            crash_finish(voice);
        }
        if (text_starts(marker->pattern, "UNREACHABLE") &&
            state->previous.length > 0) { /* LLVM says the message first. */
            LogLine message = *line;
            message.text = view_in(&state->previous);
            record_add(voice, &state->record, &message);
        }
        state->stage = marker->stage;
        state->idle = 0;
        state->previous.length = 0;
        state->markers |= 1U << (marker - markers);
        record_add(voice, &state->record, line);
        return true;
    }
    buffer_set(&state->previous, (StringView){text.start, Py_MIN(text.length, FIELD_LIMIT)});
    if (!record_is_open(&state->record)) {
        return false;
    }
    if (view_ends(text, "Traceback (most recent call last):") || state->idle++ > IDLE_LIMIT) {
        crash_finish(voice);
    } else if (belongs_to_dump(text)) {
        record_add(voice, &state->record, line);
        state->idle = 0;
        return true;
    }
    return false;
}
