/* debugger/session/breakpoints.h: the process's breakpoints, watchpoints and catchpoints. They are passed around by
 * number, because any Python code may let another thread delete one. */
#pragma once

#include "debugger/target/target.h"

/* X(id, noun, command) */
#define BREAKPOINT_KINDS(X)                                                                                            \
    X(LINE, "Breakpoint", "break")                                                                                     \
    X(FUNCTION, "Breakpoint", "break")                                                                                 \
    X(OPCODE, "Breakpoint", "break")                                                                                   \
    X(OPERATION, "Breakpoint", "break")                                                                                \
    X(WATCH, "Watchpoint", "watch")                                                                                    \
    X(EVENT, "Catchpoint", "catch")                                                                                    \
    X(NAN, "Catchpoint", "catch")                                                                                      \
    X(SIZE, "Catchpoint", "catch")                                                                                     \
    X(EXCEPTION, "Catchpoint", "catch")

#define AS_BREAKPOINT_KIND(id, noun, command) BREAKPOINT_##id,
typedef enum { BREAKPOINT_KINDS(AS_BREAKPOINT_KIND) BREAKPOINT_KIND_COUNT } BreakpointKind;

enum { ALL_EVENTS = EVENT_KIND_COUNT, NO_OFFSET = -1 };

/* What the user asked for. Optional strings are NULL. */
typedef struct {
    BreakpointKind kind;
    const char *file;   /* Required for LINE; optional for FUNCTION. */
    const char *module; /* Optional for FUNCTION. */
    int line;
    int offset; /* Or NO_OFFSET. */
    /* The co_name (optional), function, opcode, operation, variable, reason (optional), size (optional) or exception
     * class (optional). */
    const char *name;
    const char *scope; /* For WATCH, optional: the function that has the variable. */
    int event;         /* An EventKind, or ALL_EVENTS. */
    const char *condition;
    bool temporary;
} BreakpointRequest;

typedef struct {
    int number;
    BreakpointRequest request; /* Owns its strings. */
    char *real_path;           /* Of the file, if it exists as written. */
    int line;                  /* Where a line breakpoint takes effect, as far as is known. */
    bool enabled;
    bool reached; /* The breakpoint's place was reached, even if its condition was false. */
    bool placed;  /* The translator has met the breakpoint's file. */
    long hits;
    int ignore_count;
    PyObject *commands;  /* A list of script lines (see debugger/commands/script.h), or NULL. */
    PyObject *snapshots; /* See debugger/session/watch.h. */
} Breakpoint;

/* Checks a request and adds a copy of it. Returns NULL with an error set if the breakpoint could never stop. */
Breakpoint *breakpoints_add(const BreakpointRequest *request);

/* The breakpoint with this number, or NULL. */
Breakpoint *breakpoints_find(long number);

/* The breakpoints in order of number, then NULL. */
Breakpoint *breakpoints_at_index(int index);

int breakpoints_count(void);

/* The number that the latest breakpoint was given, or 0. */
int breakpoints_last_number(void);

void breakpoints_delete(Breakpoint *breakpoint);

/* Deletes the breakpoints of the same kind and place as `request`, in which a missing name or offset matches any.
 * Returns how many there were. */
int breakpoints_delete_like(const BreakpointRequest *request);

void breakpoints_enable(Breakpoint *breakpoint, bool enabled);

/* NULL or "" removes the condition. Returns -1 with an error set if it is not an expression. */
int breakpoints_set_condition(Breakpoint *breakpoint, const char *condition);

/* How many of a kind are enabled. */
int breakpoints_enabled_count(BreakpointKind kind);

/* Whether an enabled breakpoint is on this line. */
bool breakpoints_on_line(SourceFile *file, int line);

/* Whether any breakpoint may stop at an instruction of `routine`. */
bool breakpoints_concern(Routine *routine);

/* Whether a step arrives at its line: for the first time, from another statement, or by a jump backwards. */
bool step_arrives(const TargetStep *step);

/* These give the numbers of the enabled breakpoints that match, before conditions and ignore counts, as a new sorted
 * list; or NULL, with no exception, if there are none. */
PyObject *breakpoints_matching_step(const TargetStep *step);
PyObject *breakpoints_matching_line(SourceFile *file, int line, const char *co_name, int offset);
PyObject *breakpoints_matching_operation(const char *name);
PyObject *breakpoints_matching_event(EventKind kind, const char *reason);
PyObject *breakpoints_matching_exception(PyObject *exception);
PyObject *breakpoints_of_kind(BreakpointKind kind);

/* Whether `name` is the routine's name or the end of its qualified name, with or without "<locals>". */
bool routine_is_named(PyObject *qualified_name, const char *name);

/* Whether a breakpoint waits for a file or module that has not been imported. */
bool breakpoint_is_pending(const Breakpoint *breakpoint);

/* ---- Breakpoints as text (debugger/session/breakpoint_text.c). Results are temporary text. ---- */

/* Each fills in a request from the arguments of its command, or returns -1 with an error set. The strings in it are
 * temporary. `here` is the selected frame, or NULL. */
int breakpoint_parse_break(const char *arguments, const TargetFrame *here, BreakpointRequest *request);
int breakpoint_parse_catch(const char *arguments, BreakpointRequest *request);
int breakpoint_parse_watch(const char *arguments, BreakpointRequest *request);

/* An EventKind or ALL_EVENTS, in any letter case; or -1 with an error that lists the known names. */
int breakpoint_parse_event(const char *name);
const char *breakpoint_event_name(int event);
PyObject *breakpoint_event_names(void);

/* "Breakpoint 2", "Temporary breakpoint 3", "Catchpoint 1" */
const char *breakpoint_title(const Breakpoint *breakpoint);

/* "model.py:12 in forward", "opcode CALL": the arguments of its command, without the condition. */
const char *breakpoint_place(const Breakpoint *breakpoint);

/* The whole command that would set the breakpoint again. */
const char *breakpoint_command(const Breakpoint *breakpoint);

/* Says that a breakpoint has been set, and what the user should know about it. */
void breakpoint_announce(const Breakpoint *breakpoint);

/* Complains of the breakpoints that the program never reached. */
void breakpoints_report_unreached(void);
