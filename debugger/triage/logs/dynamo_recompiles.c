/* debugger/triage/logs/dynamo_recompiles.c: the records in which TorchDynamo tells of a recompile or of their limit. */
#include "debugger/triage/logs/dynamo.h"

#define RESUME_PREFIX "torch_dynamo_resume_in_"

void dynamo_add_limit(Voice *voice, const Record *record, Place function) {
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

StringView dynamo_without_scope(StringView guard) {
    Buffer plain = {0};
    for (StringView name; (name = view_after(guard, "L['")).start != NULL && view_has(name, "']");) {
        StringView before = view_before(guard, "L['");
        bool is_scope = before.length == 0 || strchr(" '([,*+-/%", before.start[before.length - 1]) != NULL;
        buffer_add_view(&plain, before);
        buffer_format(&plain, is_scope ? "%s" : "L['%s']", view_text(view_before(name, "']")));
        guard = view_after(name, "']");
    }
    buffer_add_view(&plain, guard);
    return view_of(buffer_temporary(&plain));
}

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

static bool has_reason(const Finding *finding, Reason reason) {
    return strcmp(finding->reason, reason_descriptions[reason].name) == 0;
}

/* The break whose result changed, or -1. The code that resumes after a break is named for the break's line, and gets
 * the result of that line's call as `___stackN`. */
static long break_behind(Voice *voice, const Finding *miss, Place function) {
    bool is_size = has_reason(miss, REASON_SHAPE_CHANGED);
    if (!view_starts(function.function, RESUME_PREFIX) || !view_has(miss->source, "___stack") ||
        (!is_size && !has_reason(miss, REASON_VALUE_CHANGED))) {
        return -1;
    }
    Place line = {.file = function.file, .line = view_number(view_after_last(function.function, "_at_"))};
    return counts_mark(voice->cause_counts, is_size ? MARK_GIVES_SIZE : MARK_GIVES_VALUE, line, -1);
}

/* Whether a size changed behind a break, in the compilation after one in which another size changed. A log does not
 * tell where a call begins, so only the rest of a function is known to have been reached in the same call. */
static bool is_derived_size(TorchState *torch, const Record *record, const Finding *finding, Place function) {
    bool is_size = has_reason(finding, REASON_SHAPE_CHANGED);
    const char *change = text_format("%s>%s", view_text(finding->old_value), view_text(finding->new_value));
    bool follows = is_size && torch->last_miss >= 0 && torch->last_change[0] != '\0' &&
                   record->first.step == torch->last_change_step + 1 && view_starts(function.function, RESUME_PREFIX) &&
                   strcmp(torch->last_change, change) != 0;
    if (!follows) {
        (void)snprintf(torch->last_change, sizeof torch->last_change, "%s", is_size ? change : "");
    }
    torch->last_change_step = record->first.step;
    return follows;
}

static void add_miss(Voice *voice, const Record *record, Finding *finding, Place function) {
    TorchState *torch = &voice->torch;
    if (finding->place.line == 0) {
        finding->place = function;
        finding->at_function = true;
    }
    finding->fatal = finding->witness == WITNESS_ERROR;
    buffer_set(&torch->last_missed,
               (StringView){function.function.start, Py_MIN(function.function.length, FIELD_LIMIT)});
    long exposing = finding->fatal ? -1 : break_behind(voice, finding, function);
    if (exposing >= 0) {
        torch->last_miss = exposing;
        torch->last_change[0] = '\0';
        counts_add_consequence(voice->cause_counts, exposing, finding);
    } else if (finding->witness == WITNESS_RECORD && is_derived_size(torch, record, finding, function)) {
        counts_add_consequence(voice->cause_counts, torch->last_miss, finding);
    } else {
        torch->last_miss = counts_add(voice->cause_counts, record, finding);
    }
}

void dynamo_add_miss(Voice *voice, const Record *record, StringView guards, Place function, Witness witness) {
    StringView line = view_trim(view_take_line(&guards)), parts[PARTS_LIMIT];
    (void)view_take(&line, "- ");
    if (view_match(line, "*/%: *", parts) && !view_has(parts[0], " ")) {
        line = parts[2];
    } else if (view_is(line, "[")) {
        line.length = 0;
    }
    Finding finding = finding_of_guard(dynamo_without_scope(line), "dynamo");
    if (cause_grouping(finding.reason) != GROUP_BY_CHANGE) {
        Place traced = origin_in_trace(guards), noted = origin_in_comment(view_after(line, "  # "), function);
        finding.place = traced.line > 0 && (noted.line == 0 || !record->first.is_cut) ? traced : noted;
    }
    finding.witness = witness;
    /* A pasted log often lacks its last line end. The first change is one cause whatever its last digits were. */
    bool is_first_change =
        voice->torch.last_miss < 0 && finding.new_value.length > 0 && cause_grouping(finding.reason) == GROUP_BY_CHANGE;
    finding.is_doubtful = line.length == 0 || (record->first.is_cut && view_trim(guards).length == 0 &&
                                               !is_first_change && !view_ends(line, "."));
    add_miss(voice, record, &finding, function);
}

/* torch 2.1 logs the repr of a pair of strings, and has the guard only under TORCHDYNAMO_REPORT_GUARD_FAILURES=1. */
static void add_pair(Voice *voice, const Record *record, StringView second, Place function, Witness witness) {
    if (!view_take(&second, "triggered by the following guard failure: ")) {
        Finding finding = finding_of(EVENT_GUARD_MISS, "recompiled", "the function was compiled again", function);
        finding.hint = view_of("set TORCHDYNAMO_REPORT_GUARD_FAILURES=1 to have torch log the guard that failed");
        finding.at_function = true;
        finding.witness = witness;
        add_miss(voice, record, &finding, function);
        return;
    }
    Buffer guard = {0};
    for (size_t index = 0; index < second.length; index++) {
        index += second.start[index] == '\\' && index + 1 < second.length;
        buffer_append(&guard, second.start + index, 1);
    }
    dynamo_add_miss(voice, record, view_of(buffer_temporary(&guard)), function, witness);
}

void dynamo_add_recompile(Voice *voice, const Record *record, StringView message, Witness witness) {
    StringView first = view_trim(view_take_line(&message)), parts[PARTS_LIMIT];
    bool is_pair = view_match(first, "('Recompiling function * in *:%', *)", parts) && parts[3].length >= 2;
    if (!is_pair && !view_match(first, "Recompiling function * in *:%", parts)) {
        counts_skip(voice->cause_counts, record);
        return;
    }
    Place function = {.function = parts[0], .file = parts[1], .line = view_number(parts[2])};
    if (is_pair) {
        add_pair(voice, record, (StringView){parts[3].start + 1, parts[3].length - 2}, function, witness);
    } else {
        dynamo_add_miss(voice, record, view_after(message, "- "), function, witness);
    }
}

void dynamo_read_recompile(Voice *voice, Record *record) {
    dynamo_add_recompile(voice, record, view_in(&record->text), WITNESS_RECORD);
}

/* Reads the warning at the recompile limit, which is all there is to see when recompiles are not logged. */
void dynamo_read_limit(Voice *voice, Record *record) {
    StringView text = view_in(&record->text), parts[PARTS_LIMIT];
    StringView guards =
        view_has(text, "last reason: ") ? view_after(text, "last reason: ") : view_after_last(text, " reasons: ");
    bool has_guard = guards.start != NULL && !view_starts(guards, "Unable to find");
    if (!view_match(view_first_line(view_after(text, "function: ")), "'*' (*:%)", parts) ||
        (!has_guard && !view_has(text, "diagnose recompilation issues"))) {
        counts_skip(voice->cause_counts, record);
        return;
    }
    Place function = {.function = parts[0], .file = parts[1], .line = view_number(parts[2])};
    if (has_guard) {
        dynamo_add_miss(voice, record, guards, function, WITNESS_WARNING);
    } else if (!view_same(view_in(&voice->torch.last_missed), function.function)) {
        voice->torch.last_miss = -1;
    }
    if (!has_guard || voice->torch.last_miss >= 0) {
        dynamo_add_limit(voice, record, function);
    }
}

void dynamo_read_metrics(Voice *voice, StringView text) {
    StringView failure = view_after(text, "\"fail_type\": \"");
    if (voice->torch.last_miss >= 0 &&
        (view_starts(failure, "RecompileLimit") || view_has(failure, "\"" LIMIT_BREAK))) {
        dynamo_add_limit(voice, NULL, (Place){0});
    }
}
