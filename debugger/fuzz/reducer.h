/* debugger/fuzz/reducer.h: shrinks a Python program while some property of it holds. Needs the GIL. */
#pragma once

#include "vm/python.h"

typedef enum { CANDIDATE_REJECTED, CANDIDATE_ACCEPTED, CANDIDATE_STOP } CandidateAnswer;

/* Is asked only about programs that compile. It may leave an exception pending if it answers CANDIDATE_STOP. */
typedef CandidateAnswer (*CandidateTest)(char *program, void *context);

/* Replaces `*program`, a string from malloc, with ever smaller ones that `test` accepts, until none is left to try or
 * `test` says stop. It drops statements and clauses, lifts blocks out of their headers, replaces expressions by their
 * parts, and drops elements of lists, tuples and calls. */
void reduce_program(char **program, CandidateTest test, void *context);
