/* debugger/fuzz/reducer.h: shrinks a Python program while some property of it holds. Needs the GIL. */
#pragma once

#include "vm/python.h"

typedef enum { CANDIDATE_REJECTED, CANDIDATE_ACCEPTED, CANDIDATE_STOP } CandidateAnswer;

/* Judges a candidate, which always compiles. With CANDIDATE_STOP, the test may leave an exception pending. */
typedef CandidateAnswer (*CandidateTest)(char *program, void *context);

/* Replaces `*program`, a string from malloc, with ever smaller ones that `test` accepts, until none is left to try or
 * `test` says stop. The reducer drops statements and clauses, lifts blocks out of their headers, replaces expressions
 * by their parts, and drops elements of lists, tuples and calls. */
void reduce_program(char **program, CandidateTest test, void *context);
