/* debugger/triage/bundle.h: opens what `sotdb collect` wrote. Nothing in a bundle is ever run or loaded. */
#pragma once

#include "debugger/support/text.h"

/* Whether `path` is a regular file that starts as a gzip file does. */
bool bundle_is_at(const char *path);

/* Unpacks a bundle into a new temporary folder, and gives a new dict:
 *   "folder"     str: to be passed to bundle_close()
 *   "recording"  str: the folder of the recording's slices; None if the bundle was made from a log
 *   "position"   the manifest's position of the fault, as `sotdb collect` had it from the recording; or None
 *   "cause"      a row as in a report, for show_event()
 *   "manifest"   all of the manifest
 * Returns NULL with an error set, and nothing left behind, if it is no bundle or is not safe to unpack. */
PyObject *bundle_open(const char *path);

/* Removes the folder. */
void bundle_close(PyObject *bundle);

/* Says the cause, the source around it and the list of contents: all there is to see without a recording. */
void bundle_show(PyObject *bundle);
