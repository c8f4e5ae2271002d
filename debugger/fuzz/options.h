/* debugger/fuzz/options.h: the command line of `sotdb fuzz`. */
#pragma once

#include "debugger/support/options.h"

typedef struct {
    int seed, first, count, jobs, max_findings;
    double seconds;        /* For the whole run; 0 for no limit. */
    double timeout;        /* For one run of one program. */
    double reduce_seconds; /* For the reduction of one finding. */
    const char *library, *directory;
    const char *database; /* NULL if the campaign is not kept. */
    bool print, has_seed;
    char **files; /* Points into argv. */
    int file_count;
} FuzzOptions;

/* Returns -1 to go on, or else the exit status, having printed the help or the mistake. */
int fuzz_options_parse(FuzzOptions *options, int argc, char **argv);
