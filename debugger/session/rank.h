/* debugger/session/rank.h: which process of a distributed job is debugged. The launcher tells each its RANK and
 * WORLD_SIZE. */
#pragma once

#include <stdbool.h>

/* Applies `--rank`. Returns -1 with an error set if the job has no such rank. */
int rank_choose(const char *text);

/* This process's rank; 0 outside a job. */
int rank_own(void);

/* False in every process of a job but the one that `--rank` or SOTDB_RANK names, or else rank 0. */
bool rank_is_chosen(void);
