/* debugger/trace/format/event_text.h: the members of an EventRecord that a RECORD_EVENT_TEXT stores, in their order.
 *
 * The record has its own number, the event's kind, grouping and `at_function`, these numbers, the reason, these
 * strings, and then a function, a file and a line for each frame of the stack. The order is part of the format.
 * A frame of a module has two more lines in its function: the module's class, and its path, which may be empty.
 * A forecast has two more in its reason: its translator, and what it is hidden behind, which may be empty. */
#pragma once

#define EVENT_TEXT_NUMBERS(X) X(line) X(end_line) X(column) X(end_column) X(dimension)
#define EVENT_TEXT_STRINGS(X) X(message) X(hint) X(detail) X(file) X(function) X(source) X(old_value) X(new_value)
