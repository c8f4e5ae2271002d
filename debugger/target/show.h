/* debugger/target/show.h: the output that stops, commands and reports share. A function that returns an int gives -1,
 * with an error set, on failure. Text that is returned is temporary. */
#pragma once

#include "debugger/target/target.h"

/* "model.py:21" for a dict with a place, or "" if it has none. */
const char *place_text(PyObject *place);

/* As place_text(), for a file (a str, or NULL) and a line (or -1). */
const char *file_line_text(PyObject *file, long line);

/* "clip (model.py:21)" */
void show_frame_heading(const TargetFrame *frame);

/* "   21 |     if scores.max() > limit:", with `mark` before the number. Returns false if there is no such line. */
bool show_source_line(SourceFile *file, int line, const char *mark);

/* The first line of `span`, and carets beneath it. */
void show_span(SourceFile *file, Span span);

void show_instruction(const RoutineInstruction *instruction, bool is_current);

/* The heading of the frame at `level` after `prefix`, its line, and its instruction if asked or if it has no source. */
int show_frame(Target *target, int level, const char *prefix, bool with_instruction);

/* An event of the journal, or a cause of a report: what, where, and the remedy. */
void show_event(const EventRecord *event);

/* What show_event() says, in one line. */
const char *event_summary(const EventRecord *event);

/* Lists of dicts, as GRAPH_STATEMENTS and GRAPH_GUARDS give them. Each row is its text, and then its place. */
void show_rows(PyObject *rows);

/* The same for the statements in the text of one of sotdb's own graphs, where no statement is cut short, a constant
 * result is left out, and a file goes by its last component. */
void show_own_statements(PyObject *rows);

/* The statement that last entered the graph. */
int show_last_statement(Target *target);
