/* debugger/triage/logs/dynamo.c: what TorchDynamo's records and exceptions mean.
 *
 * Reasons are named as python/sotdb/adapters/dynamo.py names them, so that a log and a live run give one signature. */
#include "debugger/triage/logs/parsers.h"

#include "debugger/reports/normalize.h"

#define CHAINED "*** While handling this graph break, another graph break occurred: ***"
#define ITEM_BREAK "Unsupported Tensor.item() call with capture_scalar_outputs=False"
#define LIMIT_BREAK "Dynamo recompile limit exceeded"

static const struct {
    const char *type;
    Reason reason;
} shared_reasons[] = {{"Data-dependent branching", REASON_DATA_DEPENDENT_BRANCH}, {ITEM_BREAK, REASON_ARRAY_DATA_READ}};

static const GuardPattern guard_patterns[] = {
    {"tensor '*' size mismatch at index %. expected *, actual *", "sdon", REASON_SHAPE_CHANGED},
    {"tensor '*' rank mismatch. expected *, actual *", "son", REASON_SHAPE_CHANGED},
    {"tensor '*' dtype mismatch. expected *, actual *", "son", REASON_DTYPE_CHANGED},
    {"GLOBAL_STATE changed: *", "s", REASON_STATE_CHANGED},
    {"___check_type_id(*, %)*", "s", REASON_TYPE_CHANGED},
    {"expected type of *", "", REASON_TYPE_CHANGED},
    {"___check_obj_id(*, %)*", "s", REASON_IDENTITY_CHANGED},
    {"Duplicate tensor*", "", REASON_IDENTITY_CHANGED},
    {"* == *", "so", REASON_VALUE_CHANGED},
    {NULL},
};

/* The text of a record, without a last line that is cut off. */
static Slice whole_lines(const Record *record) {
    Slice text = slice_in(&record->text);
    if (record->first.is_cut && slice_drop(&text, "\n")) {
        text.length = slice_has(text, "\n") ? text.length - slice_after_last(text, "\n").length : 0;
    }
    return text;
}

static Finding finding_of(EventKind kind, const char *reason, const char *message, Place place) {
    return (Finding){.event = event_kind_names[kind],
                     .translator = "dynamo",
                     .reason = reason,
                     .message = slice_of(message),
                     .place = place};
}

static void add_limit(Voice *voice, const Record *record, Place function) {
    Finding limit = finding_of(EVENT_FALLBACK, "recompile_limit",
                               "the recompile limit is reached, so calls that miss the cache run eagerly", function);
    limit.at_function = true;
    if (voice->torch.last_miss < 0) {
        (void)tally_add(voice->tally, record, &limit);
    } else {
        limit.place.function = function.function.length > 0 ? function.function : slice_in(&voice->torch.last_missed);
        tally_add_consequence(voice->tally, voice->torch.last_miss, &limit);
    }
}

/* ---- Breaks ---- */

static Finding break_of_type(Slice type) {
    Finding finding = finding_of(EVENT_BREAK, NULL, NULL, (Place){0});
    finding.message = type;
    for (size_t index = 0; index < COUNT_OF(shared_reasons); index++) {
        if (slice_is(type, shared_reasons[index].type)) {
            finding.reason = reason_descriptions[shared_reasons[index].reason].name;
            finding.hint = slice_of(reason_descriptions[shared_reasons[index].reason].hint);
        }
    }
    finding.reason = finding.reason ? finding.reason : reason_from(type);
    return finding;
}

/* The type of a break is the line above its explanation. False if there is none. */
static bool read_explained(Slice text, Finding *finding) {
    Slice explanation = slice_after(text, "Explanation: "), parts[PARTS_LIMIT];
    if (explanation.start == NULL) {
        return false;
    }
    Slice before = slice_trim((Slice){text.start, text.length - explanation.length - strlen("Explanation: ")});
    Slice type = slice_trim(slice_has(before, "\n") ? slice_after_last(before, "\n") : before);
    (void)slice_take(&type, "Graph Break Reason: ");
    *finding = break_of_type(slice_match(type, "torch._dynamo.exc.*: *", parts) ? parts[1] : type);
    finding->detail = slice_trim(slice_take_line(&explanation));
    if (finding->hint.start == NULL) {
        finding->hint = slice_first_line(slice_after(explanation, "Hint: "));
    }
    return true;
}

/* Errors of other classes, and older releases, have a sentence for a type. */
static Finding break_of_sentence(Slice sentence) {
    Buffer plain = {0};
    noise_remove(&plain, (Slice){sentence.start, Py_MIN(sentence.length, FIELD_LIMIT)});
    Finding finding = break_of_type(slice_of(buffer_temporary(&plain)));
    finding.message = sentence;
    return finding;
}

static void add_skipped_frame(Voice *voice, long cause, Slice text, Place otherwise) {
    Slice chained = slice_after(text, CHAINED), parts[PARTS_LIMIT];
    Slice frame = slice_has(text, "skip tracing the frame ") ? slice_after(text, "skip tracing the frame ")
                                                             : slice_after(chained, "frame skipped: ");
    Slice obstacle = chained.start ? slice_first_line(chained) : slice_of("Dynamo cannot resume here");
    if (slice_match(slice_first_line(frame), "* (* line %)*", parts)) {
        otherwise = (Place){.function = parts[0], .file = parts[1], .line = slice_number(parts[2])};
    }
    Finding skipped = finding_of(EVENT_FALLBACK, "frame_skipped",
                                 text_format("%s, so the whole frame runs eagerly", slice_text(obstacle)), otherwise);
    tally_add_consequence(voice->tally, cause, &skipped);
}

/* Under TORCH_TRACE, Dynamo's own traceback follows the user's. */
static Slice user_frames(Slice text, const char *heading) {
    return slice_before(slice_after(text, heading), "Traceback (most recent");
}

static void read_skip(Voice *voice, const Record *record, Slice text) {
    Finding finding;
    if (!read_explained(text, &finding)) {
        finding = break_of_type(slice_of("Cannot resume from a graph break"));
    }
    finding.frames = user_frames(text, "following user code:");
    finding.place = frames_last(finding.frames);
    finding.witness = WITNESS_WARNING;
    if (slice_is(finding.message, LIMIT_BREAK)) {
        add_limit(voice, record, finding.place);
    } else if (finding.place.line == 0) {
        tally_skip(voice->tally, record);
    } else {
        add_skipped_frame(voice, tally_add(voice->tally, record, &finding), text, finding.place);
    }
}

void dynamo_read_break(Voice *voice, Record *record) {
    Slice text = whole_lines(record), rest = text, parts[PARTS_LIMIT];
    if (slice_starts(text, "Graph break: ")) {
        read_skip(voice, record, text);
        return;
    }
    bool has_place = slice_match(slice_trim(slice_take_line(&rest)), "Graph break *user code at *:%", parts);
    Slice frames = user_frames(rest, "User code traceback:"), reason = slice_first_line(slice_after(rest, "Reason: "));
    Finding finding;
    if (has_place && read_explained(rest, &finding)) {
        /* This is the usual form. */
    } else if (has_place && reason.length > 0 && (frames.start != NULL || slice_starts(rest, "Reason: "))) {
        bool is_wrapper = slice_ends(reason, ":");
        (void)slice_take(&reason, "Unsupported: ");
        finding =
            break_of_sentence(is_wrapper ? slice_first_line(slice_after(slice_after(rest, "Reason: "), "\n")) : reason);
    } else {
        tally_skip(voice->tally, record);
        return;
    }
    Place last = frames_last(frames);
    finding.place = (Place){.file = parts[1], .line = slice_number(parts[2])};
    if (last.line == finding.place.line && slice_same(last.file, finding.place.file)) {
        finding.place = last;
        finding.frames = frames;
    }
    if (slice_is(finding.message, LIMIT_BREAK)) {
        add_limit(voice, record, finding.place);
        return;
    }
    long cause = tally_add(voice->tally, record, &finding);
    if (slice_starts(reason, "Failed to handle graph break") || slice_has(reason, "cannot resume")) {
        add_skipped_frame(voice, cause, rest, finding.place);
    }
}

void dynamo_read_item_warning(Voice *voice, Record *record) {
    Finding finding = break_of_type(slice_of(ITEM_BREAK));
    finding.frames = whole_lines(record);
    finding.place = frames_last(finding.frames);
    finding.witness = WITNESS_WARNING;
    finding.is_doubtful = finding.place.line == 0;
    (void)tally_add(voice->tally, record, &finding);
}

/* ---- Recompiles ---- */

/* "# STATEMENT  # FILE:LINE in NAME", in which the file has lost its first folders. */
static Place origin_in_comment(Slice comment, Place function) {
    Slice parts[PARTS_LIMIT], statement = {0};
    for (Slice rest = comment; rest.start != NULL; rest = slice_after(rest, "  # ")) {
        if (slice_match(slice_before(rest, "  # "), "*:% in *", parts) && !slice_has(parts[0], " # ")) {
            Place place = {parts[0], slice_before(parts[2], " "), statement, slice_number(parts[1])};
            bool is_same = function.file.length >= place.file.length &&
                           slice_same(slice_from(function.file, function.file.length - place.file.length), place.file);
            place.file = is_same ? function.file : place.file;
            return place;
        }
        statement = statement.start ? statement : slice_before(rest, "  # ");
    }
    return (Place){0};
}

/* The innermost frame of the "User stack trace:" beneath a guard, whose lines may start with a dash. */
static Place origin_in_trace(Slice lines) {
    Place place = {0};
    bool follows_frame = false;
    while (lines.length > 0) {
        Slice line = slice_trim(slice_take_line(&lines)), parts[PARTS_LIMIT];
        (void)slice_take(&line, "- ");
        if (slice_match(line, "%/%: *", parts)) {
            break;
        }
        place.statement = follows_frame ? line : place.statement;
        follows_frame = frames_next(&line, &place);
    }
    return place;
}

void dynamo_add_miss(Voice *voice, const Record *record, Slice guards, Place function, Witness witness) {
    Slice line = slice_trim(slice_take_line(&guards)), parts[PARTS_LIMIT];
    (void)slice_take(&line, "- ");
    if (slice_match(line, "*/%: *", parts) && !slice_has(parts[0], " ")) {
        line = parts[2];
    } else if (slice_is(line, "[")) {
        line.length = 0;
    }
    Finding finding = finding_of_guard(guard_patterns, slice_trim(slice_before(line, "  # ")), "dynamo");
    if (cause_grouping(finding.reason) != GROUP_BY_CHANGE) {
        Place traced = origin_in_trace(guards), noted = origin_in_comment(slice_after(line, "  # "), function);
        finding.place = traced.line > 0 && (noted.line == 0 || !record->first.is_cut) ? traced : noted;
    }
    if (finding.place.line == 0) {
        finding.place = function;
        finding.at_function = true;
    }
    finding.witness = witness;
    finding.is_doubtful = line.length == 0 || (record->first.is_cut && slice_trim(guards).length == 0);
    buffer_set(&voice->torch.last_missed,
               (Slice){function.function.start, Py_MIN(function.function.length, FIELD_LIMIT)});
    voice->torch.last_miss = tally_add(voice->tally, record, &finding);
}

void dynamo_read_recompile(Voice *voice, Record *record) {
    Slice text = slice_in(&record->text), parts[PARTS_LIMIT];
    if (!slice_match(slice_trim(slice_take_line(&text)), "Recompiling function * in *:%", parts)) {
        tally_skip(voice->tally, record);
        return;
    }
    Place function = {.function = parts[0], .file = parts[1], .line = slice_number(parts[2])};
    dynamo_add_miss(voice, record, slice_after(text, "- "), function, WITNESS_RECORD);
}

/* This warning is all there is to see when recompiles are not logged. */
void dynamo_read_limit(Voice *voice, Record *record) {
    Slice text = slice_in(&record->text), parts[PARTS_LIMIT];
    if (!slice_match(slice_first_line(slice_after(text, "function: ")), "'*' (*:%)", parts) ||
        !slice_has(text, "last reason: ")) {
        tally_skip(voice->tally, record);
        return;
    }
    Place function = {.function = parts[0], .file = parts[1], .line = slice_number(parts[2])};
    dynamo_add_miss(voice, record, slice_after(text, "last reason: "), function, WITNESS_WARNING);
    if (voice->torch.last_miss >= 0) {
        add_limit(voice, record, function);
    }
}

void dynamo_read_metrics(Voice *voice, Slice text) {
    Slice failure = slice_after(text, "\"fail_type\": \"");
    if (voice->torch.last_miss >= 0 &&
        (slice_starts(failure, "RecompileLimit") || slice_has(failure, "\"" LIMIT_BREAK))) {
        add_limit(voice, NULL, (Place){0});
    }
}

/* ---- Exceptions ---- */

static Finding inner_error(const Raised *raised) {
    Slice rest = raised->text, first = slice_trim(slice_take_line(&rest));
    bool is_backend = slice_starts(first, "backend=") || slice_is(raised_class(raised), "InductorError");
    Finding finding = finding_of(EVENT_INNER_ERROR, reason_from(raised_class(raised)),
                                 is_backend ? "the backend failed" : "Dynamo failed to trace this", (Place){0});
    Raised explained = {.type = raised->type, .text = slice_after(rest, "Explanation: ")};
    finding.detail = slice_ends(first, "raised:")               ? traceback_find_exception(rest)
                     : explained.text.start != NULL             ? raised_summary(&explained)
                     : slice_has(slice_before(first, " "), ":") ? first
                                                                : raised_summary(raised);
    return finding;
}

bool dynamo_add_exception(Voice *voice, const Record *record, const Chain *chain, bool fatal) {
    const Raised *raised = NULL;
    for (int index = 0; index < chain->count; index++) {
        Slice type = chain->links[index].type;
        bool is_own = slice_starts(type, "torch._dynamo.exc.") || slice_starts(type, "torch._inductor.exc.");
        raised = is_own ? &chain->links[index] : raised;
    }
    if (raised == NULL) {
        return false;
    }
    Slice class = raised_class(raised), frames = slice_after(raised->text, "from user code:");
    if (slice_has(class, "RecompileLimit") || slice_starts(raised->text, LIMIT_BREAK)) {
        add_limit(voice, record, frames_last(frames));
        return true;
    }
    Finding finding;
    bool is_break = slice_ends(class, "Unsupported") || slice_is(class, "UserError");
    if (!is_break) {
        finding = inner_error(raised);
    } else if (read_explained(raised->text, &finding)) {
        /* The program's own output may come between the lines of a traceback, so the first is trusted. */
        Finding typed = break_of_type(slice_first_line(raised->text));
        finding.reason = typed.reason;
        finding.message = typed.message;
        finding.hint = typed.hint.start ? typed.hint : finding.hint;
    } else {
        finding = break_of_sentence(slice_first_line(raised->text));
    }
    finding.reason = is_break && !slice_is(class, "Unsupported") ? reason_from(class) : finding.reason;
    finding.frames = frames.start || is_break ? frames : raised->frames;
    finding.place = frames_last(finding.frames);
    finding.fatal = fatal;
    finding.witness = fatal ? WITNESS_RECORD : WITNESS_ERROR;
    if (fatal || !is_break || finding.place.line > 0) { /* Otherwise it only repeats a break that has its record. */
        (void)tally_add(voice->tally, record, &finding);
    }
    return true;
}

void dynamo_read_error(Voice *voice, Record *record) {
    Chain chain;
    traceback_read(whole_lines(record), &chain);
    if (dynamo_add_exception(voice, record, &chain, false)) {
        return;
    }
    if (chain.count == 0) {
        tally_skip(voice->tally, record);
        return;
    }
    const Raised *raised = &chain.links[chain.count - 1];
    Slice frames = slice_after(raised->text, "from user code:");
    Finding finding = finding_of(EVENT_INNER_ERROR, "internal_torch_dynamo_error", "Dynamo failed to trace this",
                                 frames_last(frames.start ? frames : raised->frames));
    finding.detail = raised_summary(raised);
    finding.frames = frames.start ? frames : raised->frames;
    finding.witness = WITNESS_ERROR;
    (void)tally_add(voice->tally, record, &finding);
}
