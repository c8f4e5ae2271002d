/* debugger/support/json.h: plain Python data to and from JSON. A PyObject that is returned is new, or NULL with an
 * error set. */
#pragma once

#include "debugger/support/string_view.h"
#include "vm/json.h"

typedef enum {
    JSON_LINE,     /* On one line, in ASCII. */
    JSON_INDENTED, /* For a file that people read: in ASCII, and with a last line end. */
    JSON_COMPACT,  /* As JSON_LINE, without spaces. */
    JSON_UNICODE,  /* As JSON_LINE, with other characters as themselves. */
    JSON_EDITABLE, /* As JSON_INDENTED, with other characters as themselves. */
} JsonStyle;

/* `data` as JSON, in a str. `data` may be NULL after a failure. */
PyObject *json_text(PyObject *data, JsonStyle style);

/* json_data() for a user's file, with an error that starts with `name`. */
PyObject *json_parse(StringView text, const char *name);

/* Fails unless `document` is an object with a "format" no newer than `newest`. `what` names its kind: "a report". */
int json_check_format(PyObject *document, const char *name, const char *what, int newest);
