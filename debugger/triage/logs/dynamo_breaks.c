/* debugger/triage/logs/dynamo_breaks.c: the records in which TorchDynamo tells of a break or a skipped frame.
 *
 *   2.1, 2.2    Graph break: SENTENCE from user code at:      then the user's frames
 *   2.3 to 2.5  Graph break: from user code at:               then the frames, and a traceback that has the sentence
 *   2.4 to 2.9  Graph break: skip: from user code at:         likewise, but the traceback may be left out
 *   2.6         Graph break in user code at FILE:LINE         then "Reason: SENTENCE", and the frames
 *   2.7 on      the same                                      then "Graph Break Reason: ", mostly with a type
 *   2.10 on     Graph break: torch.compile cannot properly resume ... */
#include "debugger/triage/logs/dynamo.h"

#include "debugger/reports/normalize.h"

#define CHAINED "*** While handling this graph break, another graph break occurred: ***"
#define BRANCH_BREAK "Data-dependent branching"
#define ITEM_BREAK "Unsupported Tensor.item() call with capture_scalar_outputs=False"
#define SHAPE_BREAK "Dynamic shape operator"
#define BUILTIN_BREAK "Failed to trace builtin operator"
#define ASKED_BREAK "Call to `torch._dynamo.graph_break()`"
#define SKIPPED_CALL_BREAK "Attempted to call function marked as skipped"
#define CANNOT_RESUME "Cannot resume from a graph break"

static const struct {
    const char *type;
    Reason reason;
} shared_reasons[] = {{BRANCH_BREAK, REASON_DATA_DEPENDENT_BRANCH}, {ITEM_BREAK, REASON_ARRAY_DATA_READ}};

/* What older releases say in place of today's types. The first pattern that matches (see view_match) decides. */
static const struct {
    const char *pattern, *type;
} older_words[] = {
    {"Data-dependent jump", BRANCH_BREAK},
    {"Dynamic control flow is not supported*", BRANCH_BREAK},
    {"Tensor.item", ITEM_BREAK},
    {"Tensor.backward", "Unsupported Tensor.backward() call"},
    {"builtin: *", BUILTIN_BREAK},
    {"call_function BuiltinVariable(*", BUILTIN_BREAK},
    {"call_function graph_break in skip_files *", ASKED_BREAK},
    {"'skip function graph_break in file *", ASKED_BREAK},
    {"call_function * in skip_files *", SKIPPED_CALL_BREAK},
    {"'skip function *", SKIPPED_CALL_BREAK},
    {"Graph break due to unsupported *builtin *", SKIPPED_CALL_BREAK},
    {"*inline in skipfiles: *", "Attempted to inline function marked as skipped"},
    {"call torch._dynamo.disable() wrapped function *", "Skip calling `torch.compiler.disable()`d function"},
    {"dynamic shape operator: *", SHAPE_BREAK},
    {"data dependent operator: *", "Data dependent operator"},
    {"should_compile_partial_graph=False", CANNOT_RESUME},
    {"Should not compile partial graph*", CANNOT_RESUME},
    {"*_limit reached*", LIMIT_BREAK},
    {"Dynamo cache limit exceeded", LIMIT_BREAK},
};

/* NULL if the words are today's, or are not known. */
static const char *type_today(StringView words) {
    StringView parts[PARTS_LIMIT];
    for (size_t index = 0; index < COUNT_OF(older_words); index++) {
        if (view_match(words, older_words[index].pattern, parts)) {
            return older_words[index].type;
        }
    }
    return NULL;
}

static Finding break_of_type(StringView type) {
    Finding finding = finding_of(EVENT_BREAK, NULL, NULL, (Place){0});
    if (type_today(type) != NULL) {
        finding.detail = type;
        type = view_of(type_today(type));
    }
    finding.message = type;
    for (size_t index = 0; index < COUNT_OF(shared_reasons); index++) {
        if (view_is(type, shared_reasons[index].type)) {
            finding.reason = reason_descriptions[shared_reasons[index].reason].name;
            finding.hint = view_of(reason_descriptions[shared_reasons[index].reason].hint);
        }
    }
    finding.reason = finding.reason ? finding.reason : reason_from(type);
    return finding;
}

/* Dynamo's hints and its link, a line each, as temporary text. */
static StringView advice_in(StringView text) {
    Buffer advice = {0};
    while (text.length > 0 && advice.length < FIELD_LIMIT) {
        StringView line = view_trim(view_take_line(&text)), link = view_after(line, "please visit: ");
        if (link.start != NULL || view_take(&line, "Hint: ")) {
            buffer_add_view(&advice, link.start ? link : line);
            buffer_add(&advice, "\n");
        }
    }
    return view_of(buffer_temporary(&advice));
}

/* Reads a break that has an "Explanation: ", with its type on the line above. Returns false if there is none. */
static bool read_explained(StringView text, Finding *finding) {
    StringView explanation = view_after(text, "Explanation: "), parts[PARTS_LIMIT];
    if (explanation.start == NULL) {
        return false;
    }
    StringView before = view_trim((StringView){text.start, text.length - explanation.length - strlen("Explanation: ")});
    StringView type = view_trim(view_has(before, "\n") ? view_after_last(before, "\n") : before);
    (void)view_take(&type, "Graph Break Reason: ");
    *finding = break_of_type(view_match(type, "torch._dynamo.exc.*: *", parts) ? parts[1] : type);
    finding->detail = view_trim(view_take_line(&explanation));
    finding->advice = advice_in(view_before(explanation, CHAINED));
    return true;
}

/* Makes a break from a sentence, which errors of other classes, and older releases, have in place of a type. */
static Finding break_of_sentence(StringView sentence) {
    if (type_today(sentence) != NULL) {
        return break_of_type(sentence);
    }
    Buffer plain = {0};
    normalize_text(&plain, (StringView){sentence.start, Py_MIN(sentence.length, FIELD_LIMIT)});
    Finding finding = break_of_type(view_of(buffer_temporary(&plain)));
    finding.message = sentence;
    return finding;
}

Finding dynamo_break_of(StringView message) {
    Finding explained;
    if (!read_explained(message, &explained)) {
        return break_of_sentence(view_first_line(message));
    }
    /* The program's own output may come between the lines of a traceback, so the type is read from the first line. */
    Finding typed = break_of_type(view_first_line(message));
    typed.detail = explained.detail;
    typed.advice = explained.advice;
    return typed;
}

void dynamo_add_skipped_frame(Voice *voice, long cause, StringView obstacle, Place frame) {
    const char *message = text_format("%s, so the whole frame runs eagerly", view_text(obstacle));
    Finding skipped = finding_of(EVENT_FALLBACK, "frame_skipped", message, frame);
    counts_add_consequence(voice->cause_counts, cause, &skipped);
}

static void add_skipped_frame(Voice *voice, long cause, StringView text, Place otherwise) {
    StringView chained = view_after(text, CHAINED), parts[PARTS_LIMIT];
    StringView frame = view_has(text, "skip tracing the frame ") ? view_after(text, "skip tracing the frame ")
                                                                 : view_after(chained, "frame skipped: ");
    StringView obstacle = chained.start ? view_first_line(chained) : view_of("Dynamo cannot resume here");
    if (view_match(view_first_line(frame), "* (* line %)*", parts)) {
        otherwise = (Place){.function = parts[0], .file = parts[1], .line = view_number(parts[2])};
    }
    dynamo_add_skipped_frame(voice, cause, obstacle, otherwise);
}

/* Dynamo's own traceback may follow the user's. */
static StringView user_frames(StringView text, const char *heading) {
    return view_before(view_after(text, heading), "Traceback (most recent");
}

/* Marks the line of a break that reads an array, for the recompiles of the code that resumes there. */
static void mark_line(Voice *voice, const Finding *finding, long cause) {
    if (view_is(finding->message, ITEM_BREAK)) {
        (void)counts_mark(voice->cause_counts, MARK_GIVES_VALUE, finding->place, cause);
    } else if (view_is(finding->message, SHAPE_BREAK)) {
        (void)counts_mark(voice->cause_counts, MARK_GIVES_SIZE, finding->place, cause);
    }
    (void)counts_mark(voice->cause_counts, MARK_BREAKS, finding->place, cause);
}

/* Returns the break's cause. Dynamo fails at the iterator of a comprehension only when an earlier break has made the
 * comprehension a frame of its own. */
static long add_break(Voice *voice, const Record *record, const Finding *finding) {
    TorchState *torch = &voice->torch;
    if (torch->last_break > 0 && strcmp(finding->reason, "missing_tp_iternext") == 0 &&
        view_ends(finding->place.function, "comp>")) {
        counts_add_consequence(voice->cause_counts, torch->last_break - 1, finding);
    } else {
        torch->last_break = counts_add(voice->cause_counts, record, finding) + 1;
        torch->has_placed_item |= view_is(finding->message, ITEM_BREAK);
        mark_line(voice, finding, torch->last_break - 1);
    }
    return torch->last_break - 1;
}

/* Reads the reason of a record that opens with "Graph break: ". Returns false if it has none. */
static bool read_unplaced_reason(StringView text, Finding *finding) {
    Chain chain;
    traceback_read(text, &chain);
    StringView sentence = view_before(view_first_line(view_after(text, "Graph break: ")), " from user code at:");
    if (read_explained(text, finding)) {
        return true;
    }
    if (chain.count > 0) {
        *finding = dynamo_break_of(chain.links[chain.count - 1].text);
        return true;
    }
    *finding = break_of_sentence(sentence);
    return !view_is(sentence, "from user code at:") && !view_is(sentence, "skip:") &&
           !view_starts(sentence, "torch.compile cannot");
}

/* Reads a record that gives its place only by its frames. */
static void read_unplaced(Voice *voice, const Record *record, StringView text) {
    bool is_skip = view_starts(text, "Graph break: skip: ") || view_starts(text, "Graph break: torch.compile cannot");
    Finding finding;
    bool has_reason = read_unplaced_reason(text, &finding);
    finding = has_reason ? finding : break_of_type(view_of(CANNOT_RESUME));
    finding.frames = user_frames(text, view_has(text, "following user code:") ? "following user code:" : "code at:");
    finding.place = frames_last(finding.frames);
    finding.witness = is_skip ? WITNESS_WARNING : WITNESS_RECORD;
    if (view_is(finding.message, LIMIT_BREAK)) {
        dynamo_add_limit(voice, record, finding.place);
    } else if (finding.place.line == 0 || (!has_reason && !is_skip)) {
        counts_skip(voice->cause_counts, record);
    } else if (!is_skip) {
        (void)add_break(voice, record, &finding);
    } else {
        bool only_follows = view_is(finding.message, CANNOT_RESUME);
        long cause = only_follows ? counts_mark(voice->cause_counts, MARK_BREAKS, finding.place, -1) : -1;
        add_skipped_frame(voice, cause >= 0 ? cause : add_break(voice, record, &finding), text, finding.place);
    }
}

/* Reads what follows the first line of a record that opens with its place. Returns false if there is no reason. A
 * record that is whole has frames, unless it is a repeat. */
static bool read_reason(StringView text, bool is_whole, Finding *finding) {
    if (read_explained(text, finding)) {
        return true;
    }
    StringView rest = view_after(text, "Reason: "), sentence = view_trim(view_take_line(&rest));
    sentence = view_ends(sentence, ":") ? view_first_line(rest) : sentence;
    (void)view_take(&sentence, "Unsupported: ");
    *finding = break_of_sentence(sentence);
    return is_whole && sentence.length > 0;
}

/* A pasted log often lacks its last line end, so a last line that ends in a known reason is believed. */
static StringView believed_lines(const Record *record) {
    StringView text = view_in(&record->text);
    if (record->first.is_cut) {
        StringView reason = view_after(view_after_last(view_trim(text), "\n"), ": ");
        (void)view_take(&reason, "Unsupported: ");
        return type_today(reason) != NULL ? text : whole_lines(record);
    }
    return text;
}

void dynamo_read_break(Voice *voice, Record *record) {
    StringView text = believed_lines(record), rest = text, parts[PARTS_LIMIT];
    if (view_starts(text, "Graph break: ")) {
        read_unplaced(voice, record, text);
        return;
    }
    bool has_place = view_match(view_trim(view_take_line(&rest)), "Graph break *user code at *:%", parts);
    StringView frames = user_frames(rest, "User code traceback:"),
               reason = view_first_line(view_after(rest, "Reason: "));
    Finding finding;
    if (!has_place || !read_reason(rest, frames.start != NULL || view_has(parts[0], "suppressed"), &finding)) {
        counts_skip(voice->cause_counts, record);
        return;
    }
    Place last = frames_last(frames);
    finding.place = (Place){.file = parts[1], .line = view_number(parts[2])};
    if (last.line == finding.place.line && view_same(last.file, finding.place.file)) {
        finding.place = last;
        finding.frames = frames;
    }
    if (view_is(finding.message, LIMIT_BREAK)) {
        dynamo_add_limit(voice, record, finding.place);
        return;
    }
    long cause = add_break(voice, record, &finding);
    if (view_starts(reason, "Failed to handle graph break") || view_has(reason, "cannot resume")) {
        add_skipped_frame(voice, cause, rest, finding.place);
    }
}

static void add_item_warning(Voice *voice, const Record *record, StringView frames) {
    Finding finding = break_of_type(view_of(ITEM_BREAK));
    finding.frames = frames;
    finding.place = frames_last(frames);
    finding.witness = WITNESS_WARNING;
    long cause = counts_add(voice->cause_counts, record, &finding);
    mark_line(voice, &finding, cause);
}

void dynamo_read_item_warning(Voice *voice, Record *record) {
    StringView text = whole_lines(record);
    if (frames_last(text).line > 0) {
        add_item_warning(voice, record, text);
    } else if (!record->first.is_cut && view_has(text, "captured graph.") && !view_has(text, "from user code")) {
        record_swap(record, &voice->torch.unplaced_item);
    } else {
        counts_skip(voice->cause_counts, record);
    }
}

void dynamo_finish(Voice *voice) {
    TorchState *torch = &voice->torch;
    if (record_is_open(&torch->unplaced_item) && !torch->has_placed_item) {
        add_item_warning(voice, &torch->unplaced_item, (StringView){0});
    }
    record_close(voice, &torch->unplaced_item);
}
