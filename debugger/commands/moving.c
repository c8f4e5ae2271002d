/* debugger/commands/moving.c: commands that let the program go on. */
#include "debugger/commands/commands.h"
#include "debugger/commands/restart.h"
#include "debugger/session/session.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/targets/playback/walk.h"

static int refuse_while_running(void) {
    return session.phase == PROGRAM_RUNNING && !walk_has_recording()
               ? fail("the program is already running; use 'continue' or 'restart'")
               : 0;
}

int run_run(const char *arguments) {
    return refuse_while_running() < 0 ? -1 : run_restart(arguments);
}

int run_restart(const char *arguments) {
    if (session.phase == PROGRAM_NOT_STARTED && !edit_has_outdated_script()) {
        return run_continue(arguments);
    }
    if (walk_has_recording()) {
        control_resume(&(Motion){MOTION_NONE, .from_start = true});
        return 0;
    }
    if (restart_request() < 0) {
        return -1;
    }
    say("Starting the program again.\n");
    control_quit(EXIT_SUCCESS);
    return 0;
}

int run_start(const char *arguments) {
    if (walk_has_recording()) {
        control_resume(&(Motion){MOTION_STEP, 1, .from_start = true});
        return 0;
    }
    return refuse_while_running() < 0 ? -1 : run_step(arguments);
}

/* A script cannot always know how many stops there will be, so one `continue` too many is not an error. */
int run_continue(const char *arguments) {
    if (session.phase == PROGRAM_ENDED) {
        say("The program has ended.\n");
    } else {
        control_resume(NULL);
    }
    return 0;
}

static int move(Motion motion, bool from_selected) {
    if (session.phase == PROGRAM_ENDED) {
        return fail("the program has ended");
    }
    Stop *stop = control_stop();
    motion_begin(&motion, stop ? stop->target : NULL, stop && from_selected ? stop->selected : 0);
    control_resume(&motion);
    return 0;
}

static int move_counted(MotionKind kind, const char *arguments, bool from_selected) {
    Motion motion = {.kind = kind, .count = 1};
    return parse_count(arguments, 1, &motion.count) < 0 ? -1 : move(motion, from_selected);
}

int run_step(const char *arguments) {
    return move_counted(MOTION_STEP, arguments, false);
}

int run_next(const char *arguments) {
    return move_counted(MOTION_NEXT, arguments, true);
}

int run_step_instruction(const char *arguments) {
    return move_counted(MOTION_STEP_INSTRUCTION, arguments, false);
}

int run_next_instruction(const char *arguments) {
    return move_counted(MOTION_NEXT_INSTRUCTION, arguments, true);
}

static int require_translated_frame(TargetFrame *frame) {
    if (control_selected_frame(frame) < 0) {
        return -1;
    }
    return control_stop()->target->handle ? 0 : fail("this frame is not being translated; 'step' runs to one that is");
}

int run_finish(const char *arguments) {
    TargetFrame frame;
    return require_translated_frame(&frame) < 0 ? -1 : move_counted(MOTION_FINISH, arguments, true);
}

int run_until(const char *arguments) {
    TargetFrame frame;
    if (require_translated_frame(&frame) < 0) {
        return -1;
    }
    Motion motion = {.kind = MOTION_UNTIL, .count = 1, .line = frame.line + 1};
    return parse_count(arguments, 1, &motion.line) < 0 ? -1 : move(motion, true);
}

static int move_back(MotionKind kind, const char *arguments, bool from_selected) {
    Motion motion = {.kind = kind, .count = 1, .backwards = true};
    if (parse_count(arguments, 1, &motion.count) < 0) {
        return -1;
    }
    if (walk_has_recording() && control_stop() == NULL) {
        return fail("the recording has not been played yet; 'goto end' goes to its end");
    }
    return walk_prepare(NULL) < 0 ? -1 : move(motion, from_selected);
}

int run_reverse_continue(const char *arguments) {
    return move_back(MOTION_NONE, arguments, false);
}

int run_reverse_step(const char *arguments) {
    return move_back(MOTION_STEP, arguments, false);
}

int run_reverse_next(const char *arguments) {
    return move_back(MOTION_NEXT, arguments, true);
}

int run_reverse_step_instruction(const char *arguments) {
    return move_back(MOTION_STEP_INSTRUCTION, arguments, false);
}

int run_reverse_next_instruction(const char *arguments) {
    return move_back(MOTION_NEXT_INSTRUCTION, arguments, true);
}

int run_reverse_finish(const char *arguments) {
    return move_back(MOTION_FINISH, arguments, true);
}

/* Parses the argument of `goto`. An instruction's number can be too large for an int. */
static int parse_position(const char *arguments, RecordedPosition *position) {
    int number;
    if (take_keyword(&arguments, "end")) {
        return arguments[0] == '\0' ? 0 : fail("'goto end' takes no number");
    }
    if (take_keyword(&arguments, "event")) {
        int status = parse_number(arguments, "the event's number", 1, &number);
        position->event = status < 0 ? 0 : number;
        return status;
    }
    if (take_keyword(&arguments, "step")) {
        return parse_number(arguments, "the step's number", 1, &number) < 0 ? -1 : walk_find_step(number, position);
    }
    (void)take_keyword(&arguments, "instruction");
    position->instruction = text_is_digits(arguments) ? strtol(arguments, NULL, 10) : 0;
    if (position->instruction <= 0) {
        return fail("go to an instruction's number (from 1), 'event NUMBER', 'step NUMBER' or 'end'");
    }
    return 0;
}

int run_goto(const char *arguments) {
    RecordedPosition position = {0};
    if (parse_position(arguments, &position) < 0 || walk_prepare(&position) < 0) {
        return -1;
    }
    control_resume(&(Motion){MOTION_JUMP, .instruction = position.instruction, .event = position.event});
    return 0;
}

int run_quit(const char *arguments) {
    int status = session.phase == PROGRAM_ENDED ? session.status : 0;
    if (parse_count(arguments, 0, &status) < 0) {
        return -1;
    }
    control_quit(status);
    return 0;
}
