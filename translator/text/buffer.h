/* translator/text/buffer.h: a segment as text, written into a buffer. Nothing here runs the program's code.
 *
 * The trace writer formats every guard of a first call, so these functions make no Python object where they can do
 * without. The same texts as str are in translator/text/text.h. */
#pragma once

#include "translator/graph/segment.h"
#include "translator/inspect.h"
#include "vm/buffer.h"

/* What stands for a guard's source in a text with references. */
enum {
    MARK_OWN_SOURCE = 1, /* That of the guard which is being described. */
    MARK_SOURCE_OF = 2,  /* That of the guard whose index follows, seven bits to a byte, lowest first. */
};

/* Start from {.segment = ...}, and free `text.bytes` with free(). */
typedef struct {
    const Segment *segment;
    uint32_t referable; /* The sources of the guards before this index are referred to, and not written out. */
    bool failed;        /* Something is missing, for lack of memory. No exception is left set. */
    Buffer text;        /* UTF-8. */
} TextBuffer;

/* Adds `format`, in which %s is a C string, %d an int, %U a str, %V any value (see value_text), %A an operand as a
 * statement shows it, %O an operand by where it was loaded from, and %S the source of the guard with that index. */
void format_into(TextBuffer *buffer, const char *format, ...);

/* The text so far as a new str, or NULL with an exception set. The buffer is freed. */
PyObject *text_buffer_finish(TextBuffer *buffer);

/* "f32", and "f32[8,s0]" from (dtype, shape). `symbolic` has a bit for each dimension that is named, from
 * `first_symbol` on. */
void format_dtype(TextBuffer *buffer, PyObject *dtype);
void format_metadata(TextBuffer *buffer, PyObject *metadata, int symbolic, int first_symbol);

/* An entry of the dictionary `owner`, as the program would have written it: "self.gain", "options['bias']". */
void format_named_entry(TextBuffer *buffer, Operand owner, PyObject *name);

/* Each is described with its namesake in translator/text/text.h. */
void format_site(TextBuffer *buffer, Site site);
void format_register(TextBuffer *buffer, Register number);
void format_source(TextBuffer *buffer, uint32_t index);
void format_guard(TextBuffer *buffer, uint32_t index);
void format_statement_name(TextBuffer *buffer, const Statement *statement);
void format_statement(TextBuffer *buffer, const Statement *statement);
void format_result(TextBuffer *buffer, const Statement *statement, bool as_types);
void format_effect(TextBuffer *buffer, const Statement *effect);

/* The line of a site. The prologue of a function has no line of its own, and counts as its first. */
int site_line(Site site);
