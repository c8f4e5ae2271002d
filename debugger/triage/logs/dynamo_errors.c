/* debugger/triage/logs/dynamo_errors.c: TorchDynamo's exceptions, whether they were raised or only logged. */
#include "debugger/triage/logs/dynamo.h"

#include "debugger/reports/normalize.h"

#define VIOLATION "Constraints violated"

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

/* Under fullgraph=True the limit raises, so nothing runs eagerly, whatever the warning before it suggested. */
static void add_fatal_limit(Voice *voice, const Record *record, const Raised *raised) {
    Voice *logger = voice->logger ? voice->logger : voice;
    torch_finish(logger);
    Finding finding = finding_of(EVENT_CRASH, reason_from(raised_class(raised)),
                                 "the recompile limit is reached, and that raised an error", (Place){0});
    Place place;
    for (StringView frames = raised->frames; frames_next(&frames, &place);) {
        finding.place = place_is_model_code(place) ? place : finding.place;
    }
    finding.detail = raised_summary(raised);
    finding.frames = raised->frames;
    finding.fatal = true;
    finding.witness = traceback_witness(record);
    if (logger->torch.last_miss < 0) {
        (void)counts_add(voice->cause_counts, record, &finding);
    } else {
        counts_retract_consequence(voice->cause_counts, logger->torch.last_miss, "recompile_limit");
        counts_add_consequence(voice->cause_counts, logger->torch.last_miss, &finding);
    }
}

/* One complaint of a ConstraintViolationError. Only some releases follow it with the stack that made the guard. */
static Finding violation_of(StringView complaint, StringView calls) {
    const ReasonDescription *violated = &reason_descriptions[REASON_CONSTRAINT_VIOLATED];
    Finding finding = finding_of(EVENT_GUARD_MISS, violated->name, violated->message, (Place){0});
    StringView stack = view_before(view_after(complaint, "User stack:"), "Framework stack:"), parts[PARTS_LIMIT];
    finding.detail = dynamo_without_scope(view_first_line(complaint));
    finding.hint = view_of(violated->hint);
    if (view_match(finding.detail, "You marked * as dynamic but * constant (*)*", parts)) {
        const char *size = view_text(parts[0]);
        finding.detail = view_of(text_format("%s is marked dynamic, and is fixed to %s", size, view_text(parts[2])));
        finding.hint = view_of(text_format("if %s need not vary, do not mark it as dynamic", size));
        if (stack.start != NULL) {
            finding.message = view_of("this line fixes a size that was declared dynamic");
        }
    }
    finding.frames = stack.start ? stack : calls;
    finding.place = frames_last(finding.frames);
    return finding;
}

/* Counts each line that a complaint names, and returns the last cause. */
static long add_violations(Voice *voice, const Record *record, const Raised *raised, bool fatal) {
    static const char bullet[] = "\n  - ";
    StringView rest = view_has(raised->text, bullet) ? view_after(raised->text, bullet) : raised->text;
    long cause = -1;
    for (Place last = {.line = -1}; rest.start != NULL; rest = view_after(rest, bullet)) {
        Finding finding = violation_of(view_before(rest, bullet), raised->frames);
        finding.fatal = fatal;
        finding.witness = fatal ? traceback_witness(record) : WITNESS_ERROR;
        if (finding.place.line != last.line || !view_same(finding.place.file, last.file)) {
            cause = counts_add(voice->cause_counts, record, &finding);
        }
        last = finding.place;
    }
    return cause;
}

/* The last of Dynamo's exceptions in the chain, or NULL. */
static const Raised *own_exception(const Chain *chain) {
    for (int index = chain->count - 1; index >= 0; index--) {
        const Raised *raised = &chain->links[index];
        if (view_starts(raised->type, "torch._dynamo.exc.") || view_starts(raised->type, "torch._inductor.exc.") ||
            view_starts(raised->text, VIOLATION)) {
            return raised;
        }
    }
    return NULL;
}

/* A break or an inner error. */
static Finding finding_of_exception(const Raised *raised) {
    StringView class = raised_class(raised), frames = view_after(raised->text, "from user code:");
    bool is_break = view_ends(class, "Unsupported") || view_is(class, "UserError");
    Finding finding = is_break ? dynamo_break_of(raised->text) : inner_error(raised);
    if (is_break && !view_is(class, "Unsupported") && reason_named(finding.reason) == REASON_NONE) {
        finding.reason = reason_from(class);
    }
    finding.frames = frames.start || is_break ? view_before(frames, "Traceback (most recent") : raised->frames;
    finding.place = frames_last(finding.frames);
    return finding;
}

static bool is_limit(const Raised *raised, const Finding *finding) {
    StringView class = raised_class(raised);
    return view_has(class, "RecompileLimit") || view_has(class, "CacheLimit") || view_is(finding->message, LIMIT_BREAK);
}

bool dynamo_add_exception(Voice *voice, const Record *record, const Chain *chain) {
    const Raised *raised = own_exception(chain);
    if (raised == NULL) {
        return false;
    }
    Finding finding = finding_of_exception(raised);
    if (is_limit(raised, &finding)) {
        add_fatal_limit(voice, record, raised);
    } else if (view_starts(raised->text, VIOLATION)) {
        (void)add_violations(voice, record, raised, true);
    } else if (view_is(raised_class(raised), "RecompileError")) {
        dynamo_add_recompile(voice, record, raised->text, WITNESS_ERROR);
    } else {
        finding.fatal = true;
        finding.witness = traceback_witness(record);
        (void)counts_add(voice->cause_counts, record, &finding);
    }
    return true;
}

/* An exception that is not of Dynamo's own classes. */
static Finding stray_error(const Raised *raised) {
    StringView frames = view_after(raised->text, "from user code:");
    Finding finding =
        finding_of(EVENT_INNER_ERROR, "internal_torch_dynamo_error", "Dynamo failed to trace this", (Place){0});
    finding.detail = raised_summary(raised);
    finding.frames = frames.start ? view_before(frames, "Traceback (most recent") : raised->frames;
    finding.place = frames_last(finding.frames);
    return finding;
}

static bool has_model_code(StringView frames) {
    for (Place place; frames_next(&frames, &place);) {
        if (place_is_model_code(place)) {
            return true;
        }
    }
    return false;
}

void dynamo_read_error(Voice *voice, Record *record) {
    StringView text = whole_lines(record), parts[PARTS_LIMIT];
    Chain chain;
    traceback_read(text, &chain);
    if (chain.count == 0) {
        counts_skip(voice->cause_counts, record);
        return;
    }
    Place skipped = {0};
    if (view_match(view_first_line(text), "WON'T CONVERT * * line %", parts)) {
        skipped = (Place){.function = parts[0], .file = parts[1], .line = view_number(parts[2])};
    }
    const Raised *own = own_exception(&chain);
    Finding finding = own ? finding_of_exception(own) : stray_error(&chain.links[chain.count - 1]);
    finding.witness = WITNESS_ERROR;
    if (own != NULL && is_limit(own, &finding)) {
        dynamo_add_limit(voice, record, finding.place.line > 0 ? finding.place : skipped);
        return;
    }
    if (skipped.line > 0 && !has_model_code(finding.frames)) {
        finding.place = skipped;
        finding.at_function = true;
        finding.frames = (StringView){0};
    }
    long cause = -1;
    if (own != NULL && view_starts(own->text, VIOLATION)) {
        cause = add_violations(voice, record, own, false);
    } else if (finding.kind != EVENT_BREAK || finding.place.line > 0) {
        /* Otherwise the exception only repeats a break that has its own record. */
        cause = counts_add(voice->cause_counts, record, &finding);
    }
    if (skipped.line > 0) {
        bool is_break = finding.kind == EVENT_BREAK;
        dynamo_add_skipped_frame(voice, cause, is_break ? view_of("Dynamo cannot resume here") : finding.message,
                                 skipped);
    }
}
