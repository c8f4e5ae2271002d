/* debugger/session/steps.h: `--steps`, which ends the program after so many top-level compiled calls.
 *
 * The program ends as it comes to the next call, so that the last step keeps its backward pass and its logging. Targets
 * announce each call with debugger_admit_call() (reports.h). */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Applies `--steps`. Returns -1 with an error set unless the text is a number from 1. */
int steps_choose(const char *text);

/* Lets this process be told that a worker of its own has taken all of the steps. Returns -1 with an error set. */
int steps_take_charge(void);

/* For a process that descends from `root`, and counts its own steps from now on. Safe in the child of a fork. */
void steps_inherit(int limit, pid_t root);

/* The number given with `--steps`, or 0. */
int steps_limit(void);

/* Whether the limit has ended the program. */
bool steps_are_spent(void);
