/* debugger/fuzz/trial.h: runs programs plain and captured in child processes, and judges them. Needs the GIL. */
#pragma once

#include "vm/python.h"

/* X(id, name, whether it is a finding) */
#define VERDICTS(X)                                                                                                    \
    X(NOT_RUN, "not run", false)                                                                                       \
    X(SAME, "same", false)                                                                                             \
    X(UNUSABLE, "unusable", false) /* The plain run does not compile, end, or repeat. */                               \
    X(MISMATCH, "mismatch", true)                                                                                      \
    X(INNER_ERROR, "inner error", true)                                                                                \
    X(CRASH, "crash", true)                                                                                            \
    X(HANG, "hang", true)

#define AS_VERDICT(id, name, finding) VERDICT_##id,
typedef enum { VERDICTS(AS_VERDICT) } Verdict;

const char *verdict_name(Verdict verdict);
bool verdict_is_finding(Verdict verdict);

typedef struct {
    Verdict verdict;
    long translations, replays, breaks; /* The counters of sotdb.stats() after the captured run. */
    char detail[700];                   /* Lines that say what went wrong. */
} Outcome;

/* One child, and the programs that it runs in turn. A child per program would spend most of its time on page faults. */
typedef struct {
    char *const *programs;
    size_t count;
    Outcome *outcomes; /* Shared with the child. */
    size_t *finished;  /* Also shared: how many programs the child has judged. */
    pid_t child;
} Batch;

/* Starts the child, which gives each run of a program `seconds`. Returns -1 with an exception set on failure. */
int batch_start(Batch *batch, char *const *programs, size_t count, double seconds);

/* Waits for the child and fills in `outcomes`. Programs after one that ended the child are VERDICT_NOT_RUN. Returns -1
 * with an exception set, and the child killed, if a signal's handler raises. */
int batch_finish(Batch *batch, Outcome *outcomes);

/* Starts and finishes a batch of one program. */
int try_program(char *program, double seconds, Outcome *outcome);
