/* debugger/session/rank.h: which process of a distributed job is debugged. The launcher tells each its RANK and
 * WORLD_SIZE. */
#pragma once

#include <stdbool.h>

/* Applies `--rank`, where "all" chooses rank 0. Returns -1 with an error set if the job has no such rank. */
int rank_choose(const char *text);

/* This process's rank. Outside a job, the first gives -1 and the second 0. */
int rank_in_job(void);
int rank_own(void);

/* False in every process of a job but the one that `--rank` or SOTDB_RANK names, or else rank 0. */
bool rank_is_chosen(void);

/* How many ranks the launcher of this process started in all, and on this machine; 1 outside a job. */
int rank_count(void);
int rank_count_here(void);

/* Whether there are several ranks, and `--rank all` asks for one report of them. */
bool rank_is_one_of_all(void);
