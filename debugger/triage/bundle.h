/* debugger/triage/bundle.h: writes and opens the archives of `sotdb collect`. Nothing in a bundle is ever run or
 * loaded. */
#pragma once

#include "debugger/support/input.h"

/* Whether `path` is a regular file that starts as a gzip file does. */
bool bundle_is_at(const char *path);

/* Unpacks a bundle into a new temporary folder, and gives a new dict:
 *   "folder"     str: to be passed to bundle_close()
 *   "recording"  str: the folder of the stream; None if the bundle was made from a log
 *   "position"   {"instruction", "event"}, as a RecordedPosition, of the fault; or None
 *   "cause"      a Cause, with its signature
 *   "manifest"   all of the manifest
 * Returns NULL with an error set, and nothing left behind, if it is no bundle or is not safe to unpack. */
PyObject *bundle_open(const char *path);

/* Removes the temporary folder of bundle_open(). */
void bundle_close(PyObject *bundle);

/* Prints the cause, the source around it and the list of contents: all there is to see without a recording. */
void bundle_show(PyObject *bundle);

/* Whether uncompressed bytes start as a bundle's do. */
bool bundle_starts(StringView head);

/* Reads just the manifest, which comes first. NULL with an error set. */
PyObject *bundle_manifest(Input *input, const char *path);

/* Writes `manifest` with a "format" added, and then `members`: a dict from a name in the bundle to its bytes, or to the
 * path (str) of the file to copy. Returns -1 with an error set, and leaves what was at `path`. */
int bundle_write(const char *path, PyObject *manifest, PyObject *members);

#define BUNDLE_MANIFEST "manifest.json"
#define BUNDLE_RECORDING "recording"
