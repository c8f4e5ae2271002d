/* debugger/triage/logs/line_prefix.h: what launchers, CI systems and torch's logger write before the text of a line. */
#pragma once

#include "debugger/support/string_view.h"

/* A date and time as the decimal digits YYYYMMDDhhmmss. The year is 0 where a log gives none; 0 is no time at all. */
typedef int64_t Timestamp;

typedef struct {
    StringView text;
    long number;
    int rank;    /* -1 if it is not known. */
    int process; /* As a launcher's label gives it; -1 if there is none. */
    Timestamp timestamp;
    int step;       /* How many compilations the line's process has begun. A record sets this for its first line. */
    bool is_cut;    /* The input ends before the line does. */
    bool is_logged; /* The program's logger wrote the line. */
} LogLine;

/* Moves timestamps and ranks from the start of `line->text` into the line's other members. */
void line_prefix_strip(LogLine *line);

/* The header of a line of torch's logger, in one of three forms:
 *
 *   V1225 04:07:59.664000 9144 torch/_dynamo/guards.py:5396] [0/1] [__recompiles]    from torch 2.3 on
 *   [2024-03-02 09:12:40,118] [0/1] torch._dynamo.guards.__recompiles: [DEBUG]       2.1 and 2.2
 *   DEBUG:torch._dynamo.guards.__recompiles:                                         TORCH_LOGS_FORMAT=short */
typedef struct {
    StringView whole;       /* All of the header, which is the same on each line of one record. */
    bool is_bare;           /* Only the first line of a record has the header. */
    int process;            /* 0 if the form has none. */
    StringView compilation; /* "0/1", without the attempt. */
    StringView tag;         /* "recompiles"; absent from warnings and errors. */
} TorchHeader;

/* Removes the header from a line of torch's, with whatever precedes it, such as a progress bar. False for other
 * lines. */
bool line_prefix_take_torch_header(LogLine *line, TorchHeader *header);

Timestamp timestamp_at(time_t seconds);

/* A timestamp as a new str in ISO form. `written` is when the log last changed: a missing year is the latest that puts
 * the timestamp before it, and a missing timestamp is `written` itself. */
PyObject *timestamp_string(Timestamp timestamp, time_t written);
