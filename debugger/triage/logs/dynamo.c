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

/* The text of a record, without a last line that is cut off. */
static StringView whole_lines(const Record *record) {
    StringView text = view_in(&record->text);
    if (record->first.is_cut && view_drop(&text, "\n")) {
        text.length = view_has(text, "\n") ? text.length - view_after_last(text, "\n").length : 0;
    }
    return text;
}

static Finding finding_of(EventKind kind, const char *reason, const char *message, Place place) {
    return (Finding){
        .kind = kind, .translator = "dynamo", .reason = reason, .message = view_of(message), .place = place};
}

static void add_limit(Voice *voice, const Record *record, Place function) {
    Finding limit = finding_of(EVENT_FALLBACK, "recompile_limit",
                               "the recompile limit is reached, so calls that miss the cache run eagerly", function);
    limit.at_function = true;
    if (voice->torch.last_miss < 0) {
        (void)counts_add(voice->cause_counts, record, &limit);
    } else {
        limit.place.function = function.function.length > 0 ? function.function : view_in(&voice->torch.last_missed);
        counts_add_consequence(voice->cause_counts, voice->torch.last_miss, &limit);
    }
}

/* ---- Breaks ---- */

static Finding break_of_type(StringView type) {
    Finding finding = finding_of(EVENT_BREAK, NULL, NULL, (Place){0});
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
    Buffer plain = {0};
    normalize_text(&plain, (StringView){sentence.start, Py_MIN(sentence.length, FIELD_LIMIT)});
    Finding finding = break_of_type(view_of(buffer_temporary(&plain)));
    finding.message = sentence;
    return finding;
}

static void add_skipped_frame(Voice *voice, long cause, StringView text, Place otherwise) {
    StringView chained = view_after(text, CHAINED), parts[PARTS_LIMIT];
    StringView frame = view_has(text, "skip tracing the frame ") ? view_after(text, "skip tracing the frame ")
                                                                 : view_after(chained, "frame skipped: ");
    StringView obstacle = chained.start ? view_first_line(chained) : view_of("Dynamo cannot resume here");
    if (view_match(view_first_line(frame), "* (* line %)*", parts)) {
        otherwise = (Place){.function = parts[0], .file = parts[1], .line = view_number(parts[2])};
    }
    Finding skipped = finding_of(EVENT_FALLBACK, "frame_skipped",
                                 text_format("%s, so the whole frame runs eagerly", view_text(obstacle)), otherwise);
    counts_add_consequence(voice->cause_counts, cause, &skipped);
}

/* Under TORCH_TRACE, Dynamo's own traceback follows the user's. */
static StringView user_frames(StringView text, const char *heading) {
    return view_before(view_after(text, heading), "Traceback (most recent");
}

/* Returns the break's cause. Dynamo fails at the iterator of a comprehension only when an earlier break has made the
 * comprehension a frame of its own. */
static long add_break(Voice *voice, const Record *record, const Finding *finding) {
    if (voice->torch.last_break > 0 && strcmp(finding->reason, "missing_tp_iternext") == 0 &&
        view_ends(finding->place.function, "comp>")) {
        counts_add_consequence(voice->cause_counts, voice->torch.last_break - 1, finding);
    } else {
        voice->torch.last_break = counts_add(voice->cause_counts, record, finding) + 1;
    }
    return voice->torch.last_break - 1;
}

static void read_skip(Voice *voice, const Record *record, StringView text) {
    Finding finding;
    if (!read_explained(text, &finding)) {
        finding = break_of_type(view_of("Cannot resume from a graph break"));
    }
    finding.frames = user_frames(text, "following user code:");
    finding.place = frames_last(finding.frames);
    finding.witness = WITNESS_WARNING;
    if (view_is(finding.message, LIMIT_BREAK)) {
        add_limit(voice, record, finding.place);
    } else if (finding.place.line == 0) {
        counts_skip(voice->cause_counts, record);
    } else {
        add_skipped_frame(voice, add_break(voice, record, &finding), text, finding.place);
    }
}

void dynamo_read_break(Voice *voice, Record *record) {
    StringView text = whole_lines(record), rest = text, parts[PARTS_LIMIT];
    if (view_starts(text, "Graph break: ")) {
        read_skip(voice, record, text);
        return;
    }
    bool has_place = view_match(view_trim(view_take_line(&rest)), "Graph break *user code at *:%", parts);
    StringView frames = user_frames(rest, "User code traceback:"),
               reason = view_first_line(view_after(rest, "Reason: "));
    Finding finding;
    if (has_place && read_explained(rest, &finding)) {
        /* This is the usual form. */
    } else if (has_place && reason.length > 0 && (frames.start != NULL || view_starts(rest, "Reason: "))) {
        bool is_wrapper = view_ends(reason, ":");
        (void)view_take(&reason, "Unsupported: ");
        finding =
            break_of_sentence(is_wrapper ? view_first_line(view_after(view_after(rest, "Reason: "), "\n")) : reason);
    } else {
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
        add_limit(voice, record, finding.place);
        return;
    }
    long cause = add_break(voice, record, &finding);
    if (view_starts(reason, "Failed to handle graph break") || view_has(reason, "cannot resume")) {
        add_skipped_frame(voice, cause, rest, finding.place);
    }
}

void dynamo_read_item_warning(Voice *voice, Record *record) {
    Finding finding = break_of_type(view_of(ITEM_BREAK));
    finding.frames = whole_lines(record);
    finding.place = frames_last(finding.frames);
    finding.witness = WITNESS_WARNING;
    finding.is_doubtful = finding.place.line == 0;
    (void)counts_add(voice->cause_counts, record, &finding);
}

/* ---- Recompiles ---- */

/* Parses a guard's "# STATEMENT  # FILE:LINE in NAME", in which the file has lost its first folders. */
static Place origin_in_comment(StringView comment, Place function) {
    StringView parts[PARTS_LIMIT], statement = {0};
    for (StringView rest = comment; rest.start != NULL; rest = view_after(rest, "  # ")) {
        if (view_match(view_before(rest, "  # "), "*:% in *", parts) && !view_has(parts[0], " # ")) {
            Place place = {parts[0], view_before(parts[2], " "), statement, view_number(parts[1])};
            bool is_same = function.file.length >= place.file.length &&
                           view_same(view_from(function.file, function.file.length - place.file.length), place.file);
            place.file = is_same ? function.file : place.file;
            return place;
        }
        statement = statement.start ? statement : view_before(rest, "  # ");
    }
    return (Place){0};
}

/* The innermost frame, of model code if any is, of the "User stack trace:" beneath a guard, whose lines may start with
 * a dash. */
static Place origin_in_trace(StringView lines) {
    Place place = {0}, frame;
    bool follows_frame = false;
    while (lines.length > 0) {
        StringView line = view_trim(view_take_line(&lines)), parts[PARTS_LIMIT];
        (void)view_take(&line, "- ");
        if (view_match(line, "%/%: *", parts)) {
            break;
        }
        place.statement = follows_frame && !view_starts(line, "File \"") ? line : place.statement;
        follows_frame = frames_next(&line, &frame) &&
                        (place.line == 0 || place_is_model_code(frame) || !place_is_model_code(place));
        place = follows_frame ? frame : place;
    }
    return place;
}

/* Whether a size changed behind a break, in the compilation after one in which another size changed. A log does not
 * tell where a call begins, so only the rest of a function is known to have been reached in the same call. */
static bool is_derived_size(TorchState *torch, const Record *record, const Finding *finding, Place function) {
    bool is_size = strcmp(finding->reason, reason_descriptions[REASON_SHAPE_CHANGED].name) == 0;
    const char *change = text_format("%s>%s", view_text(finding->old_value), view_text(finding->new_value));
    bool follows = is_size && torch->last_miss >= 0 && torch->last_change[0] != '\0' &&
                   record->first.step == torch->last_change_step + 1 &&
                   view_starts(function.function, "torch_dynamo_resume_in_") && strcmp(torch->last_change, change) != 0;
    if (!follows) {
        (void)snprintf(torch->last_change, sizeof torch->last_change, "%s", is_size ? change : "");
    }
    torch->last_change_step = record->first.step;
    return follows;
}

void dynamo_add_miss(Voice *voice, const Record *record, StringView guards, Place function, Witness witness) {
    StringView line = view_trim(view_take_line(&guards)), parts[PARTS_LIMIT];
    (void)view_take(&line, "- ");
    if (view_match(line, "*/%: *", parts) && !view_has(parts[0], " ")) {
        line = parts[2];
    } else if (view_is(line, "[")) {
        line.length = 0;
    }
    Finding finding = finding_of_guard(line, "dynamo");
    if (cause_grouping(finding.reason) != GROUP_BY_CHANGE) {
        Place traced = origin_in_trace(guards), noted = origin_in_comment(view_after(line, "  # "), function);
        finding.place = traced.line > 0 && (noted.line == 0 || !record->first.is_cut) ? traced : noted;
    }
    if (finding.place.line == 0) {
        finding.place = function;
        finding.at_function = true;
    }
    finding.witness = witness;
    finding.is_doubtful = line.length == 0 || (record->first.is_cut && view_trim(guards).length == 0);
    buffer_set(&voice->torch.last_missed,
               (StringView){function.function.start, Py_MIN(function.function.length, FIELD_LIMIT)});
    if (witness == WITNESS_RECORD && is_derived_size(&voice->torch, record, &finding, function)) {
        counts_add_consequence(voice->cause_counts, voice->torch.last_miss, &finding);
    } else {
        voice->torch.last_miss = counts_add(voice->cause_counts, record, &finding);
    }
}

void dynamo_read_recompile(Voice *voice, Record *record) {
    StringView text = view_in(&record->text), parts[PARTS_LIMIT];
    if (!view_match(view_trim(view_take_line(&text)), "Recompiling function * in *:%", parts)) {
        counts_skip(voice->cause_counts, record);
        return;
    }
    Place function = {.function = parts[0], .file = parts[1], .line = view_number(parts[2])};
    dynamo_add_miss(voice, record, view_after(text, "- "), function, WITNESS_RECORD);
}

/* Reads the warning at the recompile limit, which is all there is to see when recompiles are not logged. */
void dynamo_read_limit(Voice *voice, Record *record) {
    StringView text = view_in(&record->text), parts[PARTS_LIMIT];
    if (!view_match(view_first_line(view_after(text, "function: ")), "'*' (*:%)", parts) ||
        !view_has(text, "last reason: ")) {
        counts_skip(voice->cause_counts, record);
        return;
    }
    Place function = {.function = parts[0], .file = parts[1], .line = view_number(parts[2])};
    dynamo_add_miss(voice, record, view_after(text, "last reason: "), function, WITNESS_WARNING);
    if (voice->torch.last_miss >= 0) {
        add_limit(voice, record, function);
    }
}

void dynamo_read_metrics(Voice *voice, StringView text) {
    StringView failure = view_after(text, "\"fail_type\": \"");
    if (voice->torch.last_miss >= 0 &&
        (view_starts(failure, "RecompileLimit") || view_has(failure, "\"" LIMIT_BREAK))) {
        add_limit(voice, NULL, (Place){0});
    }
}

/* ---- Exceptions ---- */

static Finding inner_error(const Raised *raised) {
    StringView rest = raised->text, first = view_trim(view_take_line(&rest));
    bool is_backend = view_starts(first, "backend=") || view_is(raised_class(raised), "InductorError");
    Finding finding = finding_of(EVENT_INNER_ERROR, reason_from(raised_class(raised)),
                                 is_backend ? "the backend failed" : "Dynamo failed to trace this", (Place){0});
    Raised explained = {.type = raised->type, .text = view_after(rest, "Explanation: ")};
    if (view_ends(first, "raised:")) {
        finding.detail = traceback_find_exception(rest);
    } else if (explained.text.start != NULL) {
        finding.detail = raised_summary(&explained);
    } else {
        finding.detail = view_has(view_before(first, " "), ":") ? first : raised_summary(raised);
    }
    return finding;
}

bool dynamo_add_exception(Voice *voice, const Record *record, const Chain *chain, bool fatal) {
    const Raised *raised = NULL;
    for (int index = 0; index < chain->count; index++) {
        StringView type = chain->links[index].type;
        bool is_own = view_starts(type, "torch._dynamo.exc.") || view_starts(type, "torch._inductor.exc.");
        raised = is_own ? &chain->links[index] : raised;
    }
    if (raised == NULL) {
        return false;
    }
    StringView class = raised_class(raised), frames = view_after(raised->text, "from user code:");
    if (view_has(class, "RecompileLimit") || view_starts(raised->text, LIMIT_BREAK)) {
        add_limit(voice, record, frames_last(frames));
        return true;
    }
    Finding finding;
    bool is_break = view_ends(class, "Unsupported") || view_is(class, "UserError");
    if (!is_break) {
        finding = inner_error(raised);
    } else if (read_explained(raised->text, &finding)) {
        /* The program's own output may come between the lines of a traceback, so the type is read from the first
         * line. */
        Finding typed = break_of_type(view_first_line(raised->text));
        finding.reason = typed.reason;
        finding.message = typed.message;
        finding.hint = typed.hint.start ? typed.hint : finding.hint;
    } else {
        finding = break_of_sentence(view_first_line(raised->text));
    }
    finding.reason = is_break && !view_is(class, "Unsupported") ? reason_from(class) : finding.reason;
    finding.frames = frames.start || is_break ? frames : raised->frames;
    finding.place = frames_last(finding.frames);
    finding.fatal = fatal;
    finding.witness = fatal ? WITNESS_RECORD : WITNESS_ERROR;
    /* Otherwise the exception only repeats a break that has its own record. */
    if (fatal || !is_break || finding.place.line > 0) {
        (void)counts_add(voice->cause_counts, record, &finding);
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
        counts_skip(voice->cause_counts, record);
        return;
    }
    const Raised *raised = &chain.links[chain.count - 1];
    StringView frames = view_after(raised->text, "from user code:");
    Finding finding = finding_of(EVENT_INNER_ERROR, "internal_torch_dynamo_error", "Dynamo failed to trace this",
                                 frames_last(frames.start ? frames : raised->frames));
    finding.detail = raised_summary(raised);
    finding.frames = frames.start ? frames : raised->frames;
    finding.witness = WITNESS_ERROR;
    (void)counts_add(voice->cause_counts, record, &finding);
}
