/* debugger/reports/signature.h: one name for each cause, the same on every machine. docs/triage.md has the rules.
 *
 * Baselines, the store and `triage diff` must know a cause again after the code around it has been edited, in another
 * checkout, or from a log in place of a live run. So a signature is a hash of a *key* that leaves out line numbers,
 * folders, addresses and counts. For most causes the key is the translator, event and reason, the file's name, the
 * function, and the text of the statement. A change of shape or dtype is keyed by the function that was recompiled and
 * by what it read, never by the sizes, which are the data's. A global setting is keyed by its name.
 *
 * Two things make this more than a hash. *Twins* are causes with one key that are in different places, such as two
 * equal lines of one function, or two files of one name. They are told apart by which occurrence of the text each is,
 * and by as many folders as it takes. And a log may not give a statement's text, or even its line. Such a cause gets a
 * key of less *precision*; but if exactly one better-known cause fits what is known of it, it adopts that signature. So
 * causes are signed from the most precise to the least. */
#pragma once

#include "debugger/reports/cause.h"

/* Sets the `signature` of each of a list of sightings, of which only `cause` is required. They are signed together,
 * since causes that read alike must be told apart, and a vague one may be known better from another log. Returns -1
 * with an error set on failure. */
int signatures_assign(PyObject *sightings);

/* A new location: the function whose graph a guard miss could not reuse. The miss itself may be at its caller. */
Location *recompiled_function(const EventRecord *event);

/* How well a cause is known: exactly, by a line whose text is unknown, or more vaguely still. */
typedef enum { PRECISION_EXACT, PRECISION_LINE, PRECISION_VAGUE, PRECISION_COUNT } Precision;
Precision cause_precision(const Cause *cause);
