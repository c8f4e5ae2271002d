/* debugger/triage/logs/line_prefix.h: what launchers, CI systems and torch's logger write before the text of a line. */
#pragma once

#include "debugger/support/string_view.h"

/* A date and time as the decimal digits YYYYMMDDhhmmss. The year is 0 where a log gives none; 0 is no time at all. */
typedef int64_t Timestamp;

typedef struct {
    StringView text;
    long number;
    int rank; /* -1 if it is not known. */
    Timestamp timestamp;
    int step;    /* How many compilations its process has begun. A record sets it for its first line. */
    bool is_cut; /* The input ends before the line does. */
} LogLine;

/* Takes timestamps and ranks off the start of the text, into the line's other members. */
void line_prefix_strip(LogLine *line);

/* "V1225 04:07:59.664000 9144 torch/_dynamo/guards.py:5396] [0/1] [__recompiles] " */
typedef struct {
    StringView whole; /* The same on each line of one record. */
    char level;
    int process;
    StringView compilation; /* "0/1", without the attempt. */
    StringView tag;         /* "recompiles"; absent from warnings and errors. */
} TorchHeader;

/* Takes the header off a line of torch's, with whatever precedes it, such as a progress bar. False for other lines. */
bool line_prefix_take_torch_header(LogLine *line, TorchHeader *header);

Timestamp moment_at(time_t seconds);

/* A new str in ISO form. A missing year is the latest that puts it before `written`, which stands in for no time. */
PyObject *moment_string(Timestamp timestamp, time_t written);
