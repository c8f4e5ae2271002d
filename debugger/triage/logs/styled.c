/* debugger/triage/logs/styled.c: rewrites the tracebacks of IPython and of rich as Python prints them, for traceback.c.
 *
 * Both show a frame as a heading and some lines of source, one of which has an arrow. Both leave out the module of the
 * exception's class. */
#include "debugger/triage/logs/parsers.h"

#define TITLE "Traceback (most recent call last)"

/* Without its message after this many lines with no frame, a traceback is taken to be cut off. */
enum { IDLE_LIMIT = 1000 };

/* The classes of torch/_dynamo/exc.py and torch/_inductor/exc.py that reach a program. */
static const char *const dynamo_classes[] = {
    "Unsupported",       "UserError",      "BackendCompilerFailed",   "InternalTorchDynamoError",
    "TorchRuntimeError", "RecompileError", "FailOnRecompileLimitHit", "RecompileLimitExceeded",
    "InductorError",     "TritonMissing",  "CacheLimitExceeded",      "UncapturedHigherOrderOpError",
};

static void pass_on(Voice *voice, const LogLine *line, const char *text) {
    LogLine plain = *line;
    plain.text = view_of(text);
    (void)traceback_line(voice, &plain);
}

static void pass_frame(Voice *voice, const LogLine *line, Place place) {
    voice->styled.is_in_torch |= view_has(place.file, "torch/_dynamo/") || view_has(place.file, "torch\\_dynamo\\");
    voice->styled.idle = 0;
    StringView function = place.function.length > 0 ? place.function : view_of("<module>");
    pass_on(voice, line,
            text_format("  File \"%s\", line %d, in %s", view_text(place.file), place.line, view_text(function)));
    if (place.statement.length > 0) {
        pass_on(voice, line, text_format("    %s", view_text(place.statement)));
    }
}

static void pass_message(Voice *voice, const LogLine *line, StringView message) {
    const char *module = "";
    for (size_t index = 0; index < COUNT_OF(dynamo_classes); index++) {
        if (voice->styled.is_in_torch && view_is(view_before(message, ":"), dynamo_classes[index])) {
            module = "torch._dynamo.exc.";
        }
    }
    voice->styled.stage = STYLED_NONE;
    pass_on(voice, line, text_format("%s%s", module, view_text(message)));
}

/* ---- IPython ---- */

/* Reads "File PATH:LINE, in NAME(...)", "Cell In[3], line LINE, in NAME(...)", or the older "PATH in NAME(...)". */
static Place ipython_place(StringView heading) {
    StringView parts[PARTS_LIMIT];
    if (!view_match(heading, "File *:%, in *", parts) && !view_match(heading, "*, line %, in *", parts)) {
        if (view_match(heading, "File *:%", parts) || view_match(heading, "*, line %", parts)) {
            return (Place){.file = parts[0]};
        }
        parts[0] = view_before(heading, " in ");
        parts[2] = view_after(heading, " in ");
    }
    StringView name = view_before(parts[2], "(");
    return (Place){.file = parts[0], .function = view_has(name, ".") ? view_after_last(name, ".") : name};
}

static void ipython_line(Voice *voice, const LogLine *line) {
    StyledState *state = &voice->styled;
    StringView text = line->text;
    if (view_starts(text, "-") && view_has(text, "> ")) {
        StringView marked = view_trim(view_after(text, "> "));
        Place place = ipython_place(view_in(&state->heading));
        place.line = view_take_number(&marked);
        place.statement = view_trim(marked);
        if (place.line > 0 && place.file.length > 0) {
            pass_frame(voice, line, place);
        }
    } else if (view_same(view_trim(view_before(text, ":")), view_in(&state->class_name)) && !view_starts(text, " ")) {
        pass_message(voice, line, text);
    } else if (text.length > 0 && text.start[0] != ' ' && text.length <= PATH_MAX) {
        buffer_set(&state->heading, view_trim(text));
    }
}

/* ---- rich ---- */

/* Reads "PATH:LINE in NAME", which has lost the spaces at which the box wrapped it. */
static bool rich_place(StringView heading, Place *place) {
    StringView rest = view_after_last(heading, ":");
    *place = (Place){.file = {heading.start, rest.start ? heading.length - rest.length - 1 : 0}};
    place->line = view_take_number(&rest);
    rest = view_trim(rest);
    bool is_named = view_take(&rest, "in");
    place->function = view_trim(rest);
    return place->line > 0 && is_named && place->function.length > 0;
}

static void end_rich_frame(Voice *voice, const LogLine *line, StringView statement) {
    Place place;
    if (rich_place(view_in(&voice->styled.heading), &place)) {
        place.statement = statement;
        pass_frame(voice, line, place);
    }
    voice->styled.heading.length = 0;
}

static bool take_bar(StringView *text) {
    return view_take(text, "│") || view_take(text, "|");
}

static void rich_line(Voice *voice, const LogLine *line) {
    StyledState *state = &voice->styled;
    StringView text = view_trim(line->text);
    if (view_starts(text, "╰") || view_starts(text, "└") || view_starts(text, "+-")) {
        end_rich_frame(voice, line, (StringView){0});
        state->stage = STYLED_RICH_MESSAGE;
        return;
    }
    if (!take_bar(&text) || !view_take(&text, " ") || !(view_drop(&text, "│") || view_drop(&text, "|"))) {
        return;
    }
    Place place;
    if (view_take(&text, "❱") || view_take(&text, "> ")) {
        text = view_trim(text);
        (void)view_take_number(&text);
        for (text = view_trim(text); take_bar(&text);) { /* The guides of the indentation. */
            text = view_trim(text);
        }
        end_rich_frame(voice, line, text);
    } else if (text.length > 0 && text.start[0] != ' ' && (unsigned char)text.start[0] != 0xE2 /* An inner box. */) {
        /* A frame may have no source. */
        if (state->heading.length > PATH_MAX ||
            ((text.start[0] == '/' || state->follows_gap) && rich_place(view_in(&state->heading), &place))) {
            end_rich_frame(voice, line, (StringView){0});
        }
        state->heading.length = state->follows_gap ? 0 : state->heading.length;
        buffer_add_view(&state->heading, view_trim(text));
    }
    state->follows_gap = view_trim(text).length == 0;
}

/* ---- Both ---- */

StyledStage styled_opening(StringView text) {
    text = view_trim(text);
    if (view_ends(text, " " TITLE)) {
        return STYLED_IPYTHON;
    }
    bool is_box = view_ends(text, "╮") || view_ends(text, "┐") || view_ends(text, "-+");
    return is_box && view_has(text, " " TITLE " ") ? STYLED_RICH : STYLED_NONE;
}

bool styled_line(Voice *voice, const LogLine *line) {
    StyledState *state = &voice->styled;
    StyledStage opened = styled_opening(line->text);
    if (opened != STYLED_NONE) {
        state->is_in_torch &= voice->traceback.expects_chained;
        state->stage = opened;
        state->idle = 0;
        state->heading.length = 0;
        buffer_set(&state->class_name, view_before(view_trim(line->text), " "));
        pass_on(voice, line, TRACEBACK_OPENING);
        return true;
    }
    if (state->stage == STYLED_NONE || ++state->idle > IDLE_LIMIT || view_ends(line->text, TRACEBACK_OPENING)) {
        state->stage = STYLED_NONE;
        return false;
    }
    if (state->stage == STYLED_IPYTHON) {
        ipython_line(voice, line);
    } else if (state->stage == STYLED_RICH) {
        rich_line(voice, line);
    } else if (view_trim(line->text).length > 0) {
        pass_message(voice, line, view_trim(line->text));
    }
    return true;
}
