/* debugger/triage/logs/paddle.c: Paddle SOT's log at levels 2 and 3, and its exceptions.
 *
 * Level 2 tells of guard misses and fallbacks, and names only their function. Level 3 adds breaks, and a line for each
 * instruction, from which places are taken. Reasons are named as python/sotdb/adapters/paddle_sot.py names them. */
#include "debugger/reports/normalize.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/logs/parsers.h"

#define BRANCH_MESSAGE "OpcodeInlineExecutor want break graph when simulate control flow."

/* The class of each break, by its message: the log gives only the message. */
static const struct {
    const char *pattern, *class_name;
} break_classes[] = {
    {BRANCH_MESSAGE, "DataDependencyControlFlowBreak"},
    {"Calling `Tensor.*` causes breakgraph.", "DataDependencyOperationBreak"},
    {"*get_py_value*", "DataDependencyOperationBreak"},
    {"SymbolicVariable.get_example_value*", "DataDependencyOperationBreak"},
    {"* is a middle tensor*", "DataDependencyOperationBreak"},
    {"Not support builtin function*", "BuiltinFunctionBreak"},
    {"Not support Paddlepaddle API*", "UnsupportedPaddleAPIBreak"},
    {"Not support NumPy API*", "UnsupportedNumPyAPIBreak"},
    {"Random function *", "UnsupportedRandomAPIBreak"},
    {"Unsupported operator *", "UnsupportedOperationBreak"},
    {"Force break graph*", "ForceBreak"},
    {"breakgraph by psdb*", "PsdbBreakReason"},
    {"Access attribute from null meta", "NullMetaBreak"},
};

/* By the number in `paddle.core.DataType(N)`. */
static const char *const data_types[] = {
    [1] = "bool",     [2] = "uint8",    [3] = "int8",       [5] = "int16",       [7] = "int32",    [9] = "int64",
    [10] = "float32", [11] = "float64", [12] = "complex64", [13] = "complex128", [15] = "float16", [16] = "bfloat16"};

PaddleState *paddle_state(Voice *voice) {
    return voice->paddle = voice->paddle ? voice->paddle : allocate(1, sizeof *voice->paddle);
}

static Place function_of(const Executor *executor) {
    StringView parts[PARTS_LIMIT];
    if (view_match(view_in(&executor->code), "* at 0x*, file \"*\", line %>*", parts)) {
        return (Place){.function = parts[0], .file = parts[2], .line = view_number(parts[3])};
    }
    return (Place){0};
}

/* Places a finding at the latest instruction, if the log shows instructions; otherwise at `function`. */
static void locate(const PaddleState *state, Finding *finding, Place function) {
    const Executor *innermost = state->depth > 0 ? &state->executors[Py_MIN(state->depth, EXECUTORS_LIMIT) - 1] : NULL;
    finding->at_function = innermost == NULL || innermost->line <= 0;
    finding->place = finding->at_function ? function : function_of(innermost);
    finding->place.line = finding->at_function ? function.line : innermost->line;
    Buffer frames = {0};
    for (int level = 0; level < Py_MIN(state->depth, EXECUTORS_LIMIT); level++) {
        Place place = function_of(&state->executors[level]);
        buffer_format(&frames, "File \"%.*s\", line %d, in %.*s\n", (int)place.file.length, view_text(place.file),
                      state->executors[level].line, (int)place.function.length, view_text(place.function));
    }
    finding->frames = view_of(buffer_temporary(&frames));
}

/* ---- Breaks ---- */

Finding paddle_break(StringView message, StringView class_name) {
    StringView parts[PARTS_LIMIT];
    for (size_t index = 0; class_name.length == 0 && index < COUNT_OF(break_classes); index++) {
        class_name =
            view_of(view_match(message, break_classes[index].pattern, parts) ? break_classes[index].class_name : NULL);
    }
    Finding finding = {.kind = EVENT_BREAK, .translator = "paddle"};
    if (view_is(class_name, "DataDependencyControlFlowBreak")) {
        finding.reason = reason_descriptions[REASON_DATA_DEPENDENT_BRANCH].name;
    } else if (view_is(class_name, "DataDependencyOperationBreak")) {
        finding.reason = reason_descriptions[REASON_ARRAY_DATA_READ].name;
        finding.detail = message;
    } else {
        Buffer words = {0};
        (void)view_drop(&class_name, "Reason");
        (void)view_drop(&class_name, "Break");
        normalize_text(&words, class_name.length > 0 ? class_name : view_before(message, ":"));
        finding.reason = reason_from(view_of(buffer_temporary(&words)));
        finding.message = message;
    }
    return finding;
}

bool paddle_is_wrapper(StringView line, Place *function) {
    StringView parts[PARTS_LIMIT];
    if (!view_match(line, "File \"*\", line %, in * encountered *", parts)) {
        return false;
    }
    *function = (Place){.file = parts[0], .line = view_number(parts[1]), .function = parts[2]};
    return true;
}

/* Counts the break that has begun, with `message` as its reason, unless the line only wraps the reason. */
static void read_reason(Voice *voice, StringView message) {
    PaddleState *state = voice->paddle;
    Place function;
    if (message.length > 0 && !paddle_is_wrapper(message, &function)) {
        Finding finding = paddle_break(message, (StringView){0});
        locate(state, &finding, function_of(&state->root));
        (void)counts_add(voice->cause_counts, &state->broken, &finding);
        record_close(voice, &state->broken);
    }
}

/* Begins a break. Only the first line counts, since each inlined call that a break passes through logs it again. */
static void read_break(Voice *voice, const LogLine *line, StringView rest) {
    PaddleState *state = voice->paddle;
    if (!state->has_broken) {
        state->has_broken = true;
        record_close(voice, &state->broken);
        record_add(voice, &state->broken, line);
        read_reason(voice, view_ends(rest, "jump tensor") ? view_of(BRANCH_MESSAGE) : view_trim(view_after(rest, ":")));
    }
}

/* ---- Guard misses ---- */

/* Sets `clause` to a guard's text, with `x` in place of `frame.f_locals['x']`. */
static void set_clause(Buffer *clause, StringView text) {
    StringView parts[PARTS_LIMIT];
    text.length = Py_MIN(text.length, FIELD_LIMIT);
    for (clause->length = 0; view_match(text, "*frame.f_*['*']*", parts); text = parts[3]) {
        buffer_add_view(clause, parts[0]);
        buffer_add_view(clause, parts[2]);
    }
    buffer_add_view(clause, text);
}

static Finding miss_of(const PaddleState *state) {
    return finding_of_guard(view_in(&state->clause), "paddle");
}

static void finish_miss(Voice *voice) {
    PaddleState *state = voice->paddle;
    if (state->missed_all) {
        Finding finding = miss_of(state);
        int number = view_number(view_after(finding.old_value, "DataType("));
        if (number >= 0 && (size_t)number < COUNT_OF(data_types) && data_types[number] != NULL) {
            finding.old_value = view_of(text_format("paddle.%s", data_types[number]));
        }
        finding.new_value = view_in(&state->new_value);
        finding.place = function_of(&state->root);
        finding.at_function = state->read_line == 0 || cause_grouping(finding.reason) == GROUP_BY_CHANGE;
        finding.place.line = finding.at_function ? finding.place.line : state->read_line;
        long cause = counts_add(voice->cause_counts, &state->miss, &finding);
        state->misses = state->misses ? state->misses : PyDict_New();
        if (cause >= 0 && state->misses != NULL && PyDict_GET_SIZE(state->misses) < CAUSES_LIMIT) {
            (void)field_set(state->misses, view_text(view_in(&state->root.code)), PyLong_FromLong(cause));
        }
    }
    record_close(voice, &state->miss);
    state->clause.length = state->new_value.length = 0;
    state->missed_all = state->reads_next = false;
    state->read_line = 0;
}

/* "frame.f_locals['x'].shape[0]: {2: 1, 3: 1}" counts the sizes seen, the newest last. */
static void read_sizes(Voice *voice, const LogLine *line, StringView text) {
    PaddleState *state = voice->paddle;
    StringView parts[PARTS_LIMIT];
    Buffer sized = {0};
    if (view_match(text, "*: {*, %: %}", parts)) {
        set_clause(&sized, parts[0]);
        if (view_same(view_in(&sized), view_before(view_in(&state->clause), " == "))) {
            buffer_set(&state->new_value, parts[2]);
            record_add(voice, &state->miss, line);
        }
    }
    free(sized.bytes);
}

/* The first read of the guarded variable is the guard's place, and the stack after it shows the new dtype or rank. */
static void watch_reads(PaddleState *state, int line, StringView instruction) {
    if (state->reads_next) {
        Finding miss = miss_of(state);
        StringView parts[PARTS_LIMIT], tensor = view_after_last(instruction, "TensorVariable(");
        if (state->new_value.length == 0 && view_match(tensor, "[*], *, *", parts)) {
            int rank = parts[0].length > 0;
            for (StringView sizes = parts[0]; (sizes = view_after(sizes, ",")).start != NULL;) {
                rank++;
            }
            if (view_is(view_of(miss.reason), reason_descriptions[REASON_DTYPE_CHANGED].name)) {
                buffer_format(&state->new_value, "paddle.%s", view_text(parts[1]));
            } else if (view_starts(miss.detail, "len(") && cause_grouping(miss.reason) == GROUP_BY_CHANGE) {
                buffer_format(&state->new_value, "%d", rank);
            }
        }
        state->reads_next = false;
    } else if (state->read_line == 0 && state->depth == 1 && view_starts(instruction, "LOAD_") &&
               view_same(view_before(view_trim(view_after(instruction, " ")), ","), miss_of(state).source)) {
        state->read_line = line;
        state->reads_next = true;
    }
}

static void read_limit(Voice *voice, const LogLine *line, StringView rest) {
    PaddleState *state = voice->paddle;
    Finding limit = {.kind = EVENT_FALLBACK,
                     .translator = "paddle",
                     .reason = "recompile_limit",
                     .message = view_of(view_has(rest, "cache size")
                                            ? "the function's cache is full, so it runs eagerly"
                                            : "the function's cache has used up its compile time, so it runs eagerly"),
                     .place = function_of(&state->root),
                     .at_function = true};
    finish_miss(voice);
    long cause = field_number(state->misses, view_text(view_in(&state->root.code)));
    if (cause >= 0) {
        counts_add_consequence(voice->cause_counts, cause, &limit);
        return;
    }
    record_add(voice, &state->miss, line);
    (void)counts_add(voice->cause_counts, &state->miss, &limit);
    record_close(voice, &state->miss);
}

static void read_cache(Voice *voice, const LogLine *line, StringView rest) {
    PaddleState *state = voice->paddle;
    if (view_take(&rest, "missed at ")) {
        set_clause(&state->clause, rest);
        record_add(voice, &state->miss, line);
    } else if (view_starts(rest, "all guards missed")) {
        state->missed_all = true;
        record_add(voice, &state->miss, line);
        state->miss.first.step = voice->step += voice->step < INT_MAX;
    } else if (view_starts(rest, "Firstly call")) {
        voice->step += voice->step < INT_MAX;
    } else if (view_starts(rest, "Exceed max")) {
        read_limit(voice, line, rest);
    }
}

/* ---- Frames ---- */

static void set_code(Executor *executor, StringView text) {
    StringView code = view_after(text, "<code object ");
    buffer_set(&executor->code, (StringView){code.start, Py_MIN(code.length, PATH_MAX)});
    executor->line = 0;
}

static void read_callback(Voice *voice, const LogLine *line, StringView rest) {
    PaddleState *state = voice->paddle;
    if (view_starts(rest, "start to translate")) {
        finish_miss(voice);
        record_close(voice, &state->broken);
        set_code(&state->root, rest);
        state->depth = 0;
        state->has_broken = false;
    }
}

static void read_run(Voice *voice, const LogLine *line, StringView rest) {
    PaddleState *state = voice->paddle;
    if (!view_starts(rest, "Start")) {
        state->depth -= state->depth > 0;
    } else if (state->depth < INT_MAX) {
        state->depth++;
        set_code(&state->executors[Py_MIN(state->depth, EXECUTORS_LIMIT) - 1], rest);
    }
}

/* Parses "[Translate InlineFn 2] (line   6) LOAD_FAST    s, stack is []". A run that fails logs no end, so the depth is
 * corrected from this line. */
static void read_instruction(Voice *voice, const LogLine *line, StringView rest) {
    PaddleState *state = voice->paddle;
    int depth = view_starts(rest, "Executor") ? 1 : view_number(view_after(view_before(rest, "]"), " "));
    state->depth = depth > 0 ? Py_MIN(state->depth, depth) : state->depth;
    state->has_broken = false;
    state->has_instructions = true;
    rest = view_trim(view_after(rest, "(line"));
    int number = view_take_number(&rest);
    if (state->depth > 0 && number > 0) {
        state->executors[Py_MIN(state->depth, EXECUTORS_LIMIT) - 1].line = number;
        if (state->missed_all && view_take(&rest, ") ")) {
            watch_reads(state, number, rest);
        }
    }
}

static void read_unsupported(Voice *voice, const LogLine *line, StringView rest) {
    voice->paddle->is_falling_back = true;
    if (voice->paddle->root.code.length == 0) {
        set_code(&voice->paddle->root, rest);
    }
}

static const struct {
    const char *tag;
    void (*read)(Voice *voice, const LogLine *line, StringView rest);
} tags[] = {
    {"[Translate ", read_instruction},        {"[Cache]", read_cache},      {"[EXECUTOR RUN]", read_run},
    {"[eval_frame_callback]", read_callback}, {"[BreakGraph]", read_break}, {"Unsupported Frame is", read_unsupported},
};

bool paddle_line(Voice *voice, const LogLine *line) {
    StringView text = view_trim(line->text);
    if (text.length == 0 || line->is_cut) {
        return false;
    }
    if (text.start[0] != '[' && text.start[0] != 'U' && view_ends(text, ">") && view_has(text, tags[3].tag)) {
        text = view_from(text, view_before(text, tags[3].tag).length); /* After a progress bar. */
    }
    for (size_t index = 0; (text.start[0] == '[' || text.start[0] == 'U') && index < COUNT_OF(tags); index++) {
        if (view_take(&text, tags[index].tag)) {
            if (paddle_state(voice)->is_falling_back) {
                traceback_finish(voice);
                voice->paddle->is_falling_back = false;
            }
            (void)view_take(&text, ":");
            log_recognise(voice, LOG_PADDLE, line->rank);
            voice->paddle->has_log = true;
            tags[index].read(voice, line, view_trim(text));
            return true;
        }
    }
    PaddleState *state = voice->paddle;
    if (state != NULL && record_is_open(&state->broken) && view_starts(line->text, "   ")) {
        record_add(voice, &state->broken, line);
        read_reason(voice, text);
        return true;
    }
    if (state != NULL && state->missed_all && view_starts(text, "frame.f_")) {
        read_sizes(voice, line, text);
    }
    return false;
}

/* ---- Exceptions ---- */

static const Raised *find_raised(const Chain *chain, const char *ending, bool last) {
    const Raised *found = NULL;
    for (int index = 0; index < chain->count && (last || found == NULL); index++) {
        StringView type = chain->links[index].type;
        found = view_starts(type, "paddle.jit.sot.") && view_ends(type, ending) ? &chain->links[index] : found;
    }
    return found;
}

static Finding inner_error(const Chain *chain, const Raised *raised) {
    StringView simulated = view_after(raised->text, "In simulate execution:");
    Finding finding = {.kind = EVENT_INNER_ERROR,
                       .translator = "paddle",
                       .reason = reason_from(raised_class(raised)),
                       .message = view_of("Paddle SOT failed to trace this"),
                       .detail = raised_summary(&chain->links[0]),
                       .frames = simulated.start ? view_before(simulated, "Traceback (most") : raised->frames,
                       .fatal = true};
    finding.place = frames_last(finding.frames);
    return finding;
}

/* A break that Paddle cannot resume from is the cause of the fallback. */
static void add_fallback(Voice *voice, const Record *record, const Chain *chain, const Raised *raised) {
    PaddleState *state = paddle_state(voice);
    Finding fallback = {.kind = EVENT_FALLBACK,
                        .translator = "paddle",
                        .reason = view_has(raised->type, "Conditional") ? "conditional_fallback" : "frame_skipped",
                        .message = view_first_line(raised->text),
                        .fatal = !state->is_falling_back};
    Place function = function_of(&state->root);
    const Raised *broken = find_raised(chain, "BreakGraphError", false);
    if (broken == NULL) {
        locate(state, &fallback, function);
        (void)counts_add(voice->cause_counts, record, &fallback);
        return;
    }
    fallback.reason = "frame_abandoned";
    fallback.place = function;
    for (const Raised *wrapper = &chain->links[chain->count - 1]; wrapper > broken; wrapper--) {
        (void)paddle_is_wrapper(view_first_line(wrapper->text), &function);
    }
    Finding finding = paddle_break(view_first_line(broken->text), (StringView){0});
    finding.witness = WITNESS_ERROR;
    locate(state, &finding, function);
    counts_add_consequence(voice->cause_counts, counts_add(voice->cause_counts, record, &finding), &fallback);
}

bool paddle_add_exception(Voice *voice, const Record *record, const Chain *chain) {
    const Raised *raised = find_raised(chain, "", true);
    if (raised != NULL && view_ends(raised->type, "FallbackError")) {
        add_fallback(voice, record, chain, raised);
    } else if (voice->paddle != NULL && voice->paddle->is_falling_back) {
        counts_skip(voice->cause_counts, record);
    } else if (raised != NULL) {
        Finding finding = inner_error(chain, raised);
        (void)counts_add(voice->cause_counts, record, &finding);
    } else {
        return false;
    }
    log_recognise(voice, paddle_state(voice)->has_log ? LOG_PADDLE : LOG_TRACEBACK, record->first.rank);
    voice->paddle->is_falling_back = false;
    return true;
}

void paddle_finish(Voice *voice) {
    PaddleState *state = voice->paddle;
    if (state == NULL) {
        return;
    }
    finish_miss(voice);
    paddle_report_finish(voice);
    for (int level = 0; level < EXECUTORS_LIMIT; level++) {
        free(state->executors[level].code.bytes);
    }
    Buffer *buffers[] = {&state->root.code, &state->broken.text, &state->miss.text,
                         &state->clause,    &state->new_value,   &state->report.text};
    for (size_t index = 0; index < COUNT_OF(buffers); index++) {
        free(buffers[index]->bytes);
    }
    Py_XDECREF(state->misses);
    free(state);
    voice->paddle = NULL;
}
