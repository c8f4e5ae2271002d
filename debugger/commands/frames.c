/* debugger/commands/frames.c: commands that show frames, source and bytecode. */
#include "debugger/commands/commands.h"
#include "debugger/session/breakpoints.h"
#include "debugger/session/session.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/modules.h"
#include "debugger/target/show.h"
#include "debugger/targets/playback/walk.h"

enum { FOLD_PERIOD_LIMIT = 16, FOLD_MINIMUM_REPEATS = 3, LISTING_LENGTH = 10, DEFAULT_RANGE = 5 };

static struct {
    SourceFile *file; /* NULL until something has been listed at this stop. */
    int first, last;
} listing;

void view_forget_listing(void) {
    listing.file = NULL;
}

/* Gathers the target's frames in `*frames`, which the caller frees. Returns their number, or -1. */
static int collect_frames(Target *target, TargetFrame **frames) {
    int count = 0, found = 1;
    for (*frames = NULL; found > 0; count += found) {
        if ((count & (count - 1)) == 0) {
            *frames = reallocate(*frames, 2 * (size_t)count + 1, sizeof **frames);
        }
        found = target->type->frame(target, count, &(*frames)[count]);
    }
    return found < 0 ? -1 : count;
}

/* How many frames from `start` on merely repeat the `*period` before them; 0 if too few do. */
static int repeats_at(const TargetFrame *frames, int start, int count, int *period) {
    for (*period = 1; *period <= FOLD_PERIOD_LIMIT && *period <= start; ++*period) {
        int end = start;
        while (end < count && frames[end].routine == frames[end - *period].routine &&
               frames[end].offset == frames[end - *period].offset) {
            end++;
        }
        if ((end - start) / *period >= FOLD_MINIMUM_REPEATS) {
            return (end - start) / *period * *period;
        }
    }
    return 0;
}

/* A new list with a location for each frame, which names its module. A recording has modules only at its events. */
static PyObject *modules_of(const Stop *stop, const TargetFrame *frames, int count) {
    OWNED places = NULL;
    for (int level = 0; level < count; level++) {
        const Routine *routine = frames[level].routine;
        OWNED_AS(Location) place = location_new(routine->file->name, frames[level].line, routine->name);
        const Location *noted = stop->event ? AS(Location, item_at(stop->event->stack, level)) : NULL;
        if (noted != NULL && noted->line == place->line &&
            strcmp(text_of(noted->function), text_of(routine->name)) == 0) {
            place->module_class = Py_XNewRef(noted->module_class);
            place->module = Py_XNewRef(noted->module);
        }
        if (add_struct(&places, place) < 0) {
            PyErr_Clear();
        }
    }
    modules_name_frames(stop->target, places);
    return Py_XNewRef(places);
}

static void show_backtrace_row(const TargetFrame *frame, const Location *place, int level) {
    say("#%d ", level);
    show_frame_heading(frame);
    say("%s", place ? module_text(place->module_class, place->module) : "");
    say(" +%d %s", frame->offset, frame->opname);
    const char *source = source_line(frame->routine->file, frame->line);
    if (source != NULL) {
        say_styled(STYLE_FAINT, "  | %s", text_trim(source));
    }
    say("\n");
}

int run_backtrace(const char *arguments) {
    int limit = INT_MAX;
    bool folds = !take_keyword(&arguments, "all");
    Stop *stop = control_require_stop();
    if (stop == NULL || parse_count(arguments, 1, &limit) < 0) {
        return -1;
    }
    TargetFrame *frames;
    int count = collect_frames(stop->target, &frames), shown = Py_MIN(count, limit);
    OWNED places = modules_of(stop, frames, count);
    for (int level = 0, period; level < shown;) {
        int folded = folds ? repeats_at(frames, level, shown, &period) : 0;
        if (folded > 0) {
            say("... #%d to #%d repeat the %s above\n", level, level + folded - 1,
                period == 1 ? "frame" : text_count(period, "frame"));
            level += folded;
        } else {
            show_backtrace_row(&frames[level], AS(Location, item_at(places, level)), level);
            level++;
        }
    }
    free(frames);
    if (shown < count) {
        say("... and %d more\n", count - shown);
    }
    return count < 0 ? -1 : 0;
}

static int count_frames(void) {
    TargetFrame *frames = NULL, selected;
    int count = control_selected_frame(&selected) < 0 ? -1 : collect_frames(control_stop()->target, &frames);
    free(frames);
    return count;
}

static int select_frame(int level) {
    control_stop()->selected = level;
    view_forget_listing();
    return show_frame(control_stop()->target, level, text_format("#%d ", level), false);
}

int run_frame(const char *arguments) {
    int count = count_frames(), level = count < 0 ? 0 : control_stop()->selected;
    if (count < 0 || parse_count(arguments + (arguments[0] == '#'), 0, &level) < 0) {
        return -1;
    }
    return level < count ? select_frame(level) : fail("there is no frame %d; the outermost is %d", level, count - 1);
}

/* Selects another frame. Running into either end is no error, so that a script need not know how deep it stopped. */
static int move_selection(const char *arguments, int direction) {
    int count = count_frames(), distance = 1;
    if (count < 0 || parse_count(arguments, 0, &distance) < 0) {
        return -1;
    }
    int selected = control_stop()->selected;
    int level = Py_MAX(0, Py_MIN(selected + direction * Py_MIN(distance, count), count - 1));
    if (level == selected && distance > 0) {
        say("This is the %s frame.\n", direction > 0 ? "outermost" : "innermost");
        return 0;
    }
    return select_frame(level);
}

int run_up(const char *arguments) {
    return move_selection(arguments, 1);
}

int run_down(const char *arguments) {
    return move_selection(arguments, -1);
}

static void show_lines(SourceFile *file, int first, int last, const TargetFrame *here) {
    for (int line = first; line <= last && line <= source_line_count(file); line++) {
        bool is_current = here != NULL && here->routine->file == file && here->line == line;
        (void)show_source_line(file, line, is_current ? "=>" : breakpoints_on_line(file, line) ? "B " : "  ");
    }
}

static int line_of_function(SourceFile *file, const char *name) {
    OWNED codes = source_code_objects(file);
    FOR_EACH(code, codes) {
        if (routine_is_named(((PyCodeObject *)code)->co_qualname, name)) {
            return ((PyCodeObject *)code)->co_firstlineno;
        }
    }
    return fail("%s defines no function '%s'", source_short_name(file->name), name);
}

/* Parses the argument of `list` into a range of lines. Changes `*file` if the argument names one. */
static int parse_listing(const char *place, SourceFile **file, int *first, int *last) {
    const char *colon = strrchr(place, ':');
    if (colon != NULL) {
        const char *name = take_path(text_format("%.*s", (int)(colon - place), place));
        if (name == NULL || (*file = source_find(name)) == NULL) {
            return name ? fail("no file or module '%s' is loaded", name) : -1;
        }
        place = colon + 1;
    }
    if (*file == NULL) {
        return fail("there is no current file; give FILE:LINE");
    }
    const char *comma = strchr(place, ',');
    if (comma != NULL) {
        if (parse_number(text_trim(text_format("%.*s", (int)(comma - place), place)), "the line", 1, first) < 0) {
            return -1;
        }
        return parse_number(skip_spaces(comma + 1), "the last line", *first, last);
    }
    if (!Py_ISDIGIT(place[0])) {
        return (*first = line_of_function(*file, place));
    }
    int status = parse_number(place, "the line", 1, first);
    *first -= LISTING_LENGTH / 2;
    return status;
}

int run_list(const char *arguments) {
    TargetFrame frame;
    const TargetFrame *here = control_stop() && control_selected_frame(&frame) == 0 ? &frame : NULL;
    PyErr_Clear();
    bool goes_on = listing.file != NULL && strcmp(arguments, ".") != 0;
    SourceFile *file = goes_on ? listing.file : here ? here->routine->file : source_script();
    int first = goes_on ? listing.last + 1 : here ? here->line - LISTING_LENGTH / 2 : 1, last = 0;
    if (strcmp(arguments, "-") == 0) {
        first = (goes_on ? listing.first : first) - LISTING_LENGTH;
    } else if ((file == NULL || (arguments[0] != '\0' && strcmp(arguments, ".") != 0)) &&
               parse_listing(arguments, &file, &first, &last) < 0) {
        return -1;
    }
    int count = source_line_count(file);
    first = Py_MAX(first, 1);
    if (count == 0 || first > count) {
        const char *name = source_short_name(file->name);
        say("%s\n", count == 0 ? text_format("There is no source for %s; 'dis' shows the bytecode.", name)
                               : text_format("%s has only %s.", name, text_count(count, "line")));
        return 0;
    }
    listing.file = file;
    listing.first = first;
    listing.last = Py_MIN(last > 0 ? last : first + LISTING_LENGTH - 1, count);
    show_lines(file, first, listing.last, here);
    return 0;
}

int run_disassemble(const char *arguments) {
    TargetFrame frame;
    int range = take_keyword(&arguments, "all") ? INT_MAX : DEFAULT_RANGE;
    if (control_selected_frame(&frame) < 0 || parse_count(arguments, 0, &range) < 0) {
        return -1;
    }
    range = Py_MIN(range, INT_MAX / 2);
    Routine *routine = frame.routine;
    int current = routine_find(routine, frame.offset);
    if (current < 0) {
        return -1;
    }
    show_frame_heading(&frame);
    say("%s\n", source_line_count(routine->file) > 0 ? "" : ", which has no source");
    if (source_line_count(routine->file) > 0) {
        int line = Py_MAX(frame.line, routine->first_line);
        show_lines(routine->file, Py_MAX(line - range, routine->first_line),
                   Py_MIN(line + range, routine_last_line(routine)), &frame);
        say("\n");
    }
    for (int index = Py_MAX(current - range, 0); index <= current + range && index < routine->instruction_count;
         index++) {
        show_instruction(&routine->instructions[index], index == current);
    }
    return 0;
}

int run_info_threads(const char *arguments) {
    if (walk_has_recording()) {
        return playback_show_threads();
    }
    OWNED threads = call_python("threading", "enumerate", "");
    int number = 0;
    FOR_EACH(thread, threads) {
        OWNED name = PyObject_GetAttrString(thread, "name");
        OWNED identity = name ? PyObject_GetAttrString(thread, "ident") : NULL;
        if (identity == NULL) {
            return -1;
        }
        unsigned long identifier = identity == Py_None ? 0 : PyLong_AsUnsignedLong(identity);
        bool is_ours = identifier == PyThread_get_thread_ident();
        say("%c %-3d %-24s %s", is_ours ? '*' : ' ', ++number, text_of(name), control_thread_state(identifier));
        TargetFrame frame;
        Stop *stop = is_ours ? control_stop() : NULL;
        if (stop != NULL && stop->target->type->frame(stop->target, 0, &frame) > 0) {
            say(" in ");
            show_frame_heading(&frame);
        }
        say("\n");
    }
    return threads ? 0 : -1;
}
