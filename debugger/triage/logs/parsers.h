/* debugger/triage/logs/parsers.h: what the parsers of a log share.
 *
 * A log is read once, line by line, and may mix several formats with the program's own output. log.c strips each line's
 * prefixes (line_prefix.h) and offers the line to each parser in turn. A parser gathers its lines into a Record, and
 * when the record ends makes a Finding of it, which cause_counts.h counts.
 *
 * Lines of different ranks and processes may alternate, so each has a *voice*, which holds every parser's state for it.
 * A parser's `_line` function returns whether the line was its own, and its `_finish` counts the open record, if
 * any. */
#pragma once

#include "debugger/triage/logs/cause_counts.h"

enum { EXECUTORS_LIMIT = 32, CHAIN_LIMIT = 16 };

#define TRACEBACK_OPENING "Traceback (most recent call last):"

typedef struct Log Log;
typedef struct Voice Voice;

typedef struct {
    Record record;
    Buffer header, compilation;      /* Of the latest line. */
    void (*read)(Voice *, Record *); /* NULL if the record is of no interest. */
    bool has_payload;                /* The record's text is the following lines that start with a tab. */
    LogLine opening;                 /* The first line of the record; its text is not kept. */
    Record miss;                     /* Under TORCH_TRACE: the failed guards, until the function is named. */
    PyObject *file_names;            /* Under TORCH_TRACE: number -> bytes. */
    long last_miss;                  /* The cause of the latest guard miss, or -1. */
    Buffer last_missed;              /* The name of that miss's function. */
    long last_break;                 /* One more than the cause of the latest break, or 0. */
    char last_change[48];            /* How a size changed in the latest guard miss; empty for any other miss. */
    int last_change_step;
    Record unplaced_item; /* torch 2.4's warning about `.item()`, which counts unless a break gives the place. */
    bool has_placed_item;
    bool is_bare;         /* Only the record's first line has a header, so the plain lines that follow are its own. */
    int bare_idle;        /* Lines of a bare record since the last that was indented. */
    bool holds_traceback; /* The latest line of a bare record opens a traceback, which may be the program's. */
} TorchState;

typedef struct {
    Record record;
    size_t prefix_width; /* The width of a line prefix of an unknown form. */
    int idle;            /* Lines since the last frame. */
    long last_sure_line;
    bool expects_frame, expects_chained, has_message;
    bool is_quoted; /* The record is the lines that pytest marks with "E". */
} TracebackState;

typedef enum { STYLED_NONE, STYLED_IPYTHON, STYLED_RICH, STYLED_RICH_MESSAGE } StyledStage;

typedef struct {
    StyledStage stage;
    Buffer heading, class_name; /* Of the latest frame; of the exception, as IPython's first line gives it. */
    int idle;                   /* Lines since the last frame. */
    bool is_in_torch, follows_gap;
} StyledState;

typedef struct {
    Record record;
    Buffer previous; /* The line before. */
    int stage, idle;
    unsigned markers; /* A bit for each row of `markers` in crash.c that the record has. */
} CrashState;

typedef struct {
    Buffer code; /* "NAME at ADDRESS, file "FILE", line N" */
    int line;
} Executor;

typedef struct {
    Executor root, executors[EXECUTORS_LIMIT];
    int depth;
    bool has_broken;                /* A break has been logged since the latest instruction. */
    bool has_log, has_instructions; /* The log is of level 2 at least; of level 3. */
    Record broken;                  /* A break whose reason is yet to come. */
    Record miss;                    /* The failed clauses, until the translation that follows has told what it can. */
    Buffer clause, new_value;
    int read_line; /* Where the clause's variable is first read, or 0. */
    bool missed_all, reads_next, is_falling_back;
    PyObject *misses; /* A function's code -> the cause of its latest miss. */
    Record report;
    int report_idle; /* Lines since the last of the report. */
} PaddleState;

struct Voice {
    Log *log;
    CauseCounts *cause_counts;
    int rank, process, step;
    TorchState torch;
    TracebackState traceback;
    StyledState styled;
    CrashState crash;
    PaddleState *paddle; /* NULL until the voice has a line of Paddle's. */
    Voice *logger; /* The process that last began a payload or met the recompile limit among these lines, or NULL. */
};

/* Notes that the log has lines of this kind, from this rank. (log.c) */
typedef enum { LOG_TORCH_LOGS, LOG_TORCH_TRACE, LOG_PADDLE, LOG_PADDLE_REPORT, LOG_TRACEBACK, LOG_CRASH } LogKind;
void log_recognise(Voice *voice, LogKind kind, int rank);

/* Adds a line to the record, which is opened if it is closed. */
void record_add(Voice *voice, Record *record, const LogLine *line);
void record_close(Voice *voice, Record *record);

static inline void record_swap(Record *first, Record *second) {
    Record held = *first;
    *first = *second;
    *second = held;
}

static inline bool record_is_open(const Record *record) {
    return record->size > 0;
}

/* One exception of a traceback. `text` is all from its message on. */
typedef struct {
    StringView type, text, frames;
    bool is_caused; /* The exception before this one is its cause, as `raise ... from` says. */
} Raised;

typedef struct {
    Raised links[CHAIN_LIMIT]; /* The earliest first. */
    int count;
} Chain;

/* traceback.c */
bool traceback_line(Voice *voice, const LogLine *line);
void traceback_finish(Voice *voice);
void traceback_read(StringView text, Chain *chain);
/* A process may log an exception and then die of it, so the two are different witnesses. */
Witness traceback_witness(const Record *record);
/* The line of `text` that most looks like an exception's. */
StringView traceback_find_exception(StringView text);
/* "TYPE: first line", as temporary text. */
StringView raised_summary(const Raised *raised);
/* The type without its module. */
StringView raised_class(const Raised *raised);

/* styled.c */
bool styled_line(Voice *voice, const LogLine *line);
/* The stage that a line would begin. */
StyledStage styled_opening(StringView text);

/* torch_log.c: the records of TORCH_LOGS and TORCH_TRACE. */
void torch_line(Voice *voice, const LogLine *line, const TorchHeader *header);
void torch_continue(Voice *voice, const LogLine *line);
/* For a line with no header: it may go on a bare record, or open a record in a format of the user's own. */
bool torch_plain_line(Voice *voice, const LogLine *line);
void torch_finish(Voice *voice);

/* dynamo_breaks.c, dynamo_recompiles.c and dynamo_errors.c: what those records mean. */
void dynamo_finish(Voice *voice);
void dynamo_read_break(Voice *voice, Record *record);
void dynamo_read_item_warning(Voice *voice, Record *record);
void dynamo_read_recompile(Voice *voice, Record *record);
void dynamo_read_limit(Voice *voice, Record *record);
void dynamo_read_error(Voice *voice, Record *record);
/* Reads the start of a "compilation_metrics" record, which is all that TORCH_TRACE has of the recompile limit. */
void dynamo_read_metrics(Voice *voice, StringView text);
/* Counts a guard miss. `guards` starts with the guard that failed for the cache entry last used. */
void dynamo_add_miss(Voice *voice, const Record *record, StringView guards, Place function, Witness witness);
/* Counts Dynamo's exception in a chain that was raised. Returns false if there is none. */
bool dynamo_add_exception(Voice *voice, const Record *record, const Chain *chain);

/* paddle.c */
bool paddle_line(Voice *voice, const LogLine *line);
void paddle_finish(Voice *voice);
PaddleState *paddle_state(Voice *voice);
bool paddle_add_exception(Voice *voice, const Record *record, const Chain *chain);
/* A break from its message, and from the name of its class if that is known. */
Finding paddle_break(StringView message, StringView class_name);
/* Reads `File "F", line N, in NAME encountered ...`, with which an inlined call wraps a reason. */
bool paddle_is_wrapper(StringView line, Place *function);

/* paddle_report.c */
bool paddle_report_line(Voice *voice, const LogLine *line);
void paddle_report_finish(Voice *voice);

/* crash.c */
bool crash_line(Voice *voice, const LogLine *line);
void crash_finish(Voice *voice);
