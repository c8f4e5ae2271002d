/* debugger/triage/triage.h: the subcommands `sotdb triage` and `sotdb collect`. */
#pragma once

int triage_main(int argc, char **argv);
int collect_main(int argc, char **argv);

/* Complains of the pending error, and gives the exit status for it. */
int triage_failure(void);
