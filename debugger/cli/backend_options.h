/* debugger/cli/backend_options.h: --backend, --check-backend and --tolerance, and the verdict of the check. */
#pragma once

#include "translator/translator.h"

// clang-format off
#define BACKEND_OPTIONS                                                                                                \
    {"--backend", "NAME", "The torch.compile backend for whatever is captured without one.", .take = backend_preset},  \
    {"--check-backend", NULL, "Compare compiled code with the replay loop, and find the first statement that differs.",\
     .flag = &backend_settings.checks},                                                                                \
    {"--tolerance", "NUMBER", "The relative error that the check allows. The default is 1e-4 for float32.",            \
     .take = backend_tolerance}
// clang-format on

/* These two apply --backend and --tolerance. Both return -1 with an error set. */
int backend_preset(const char *name);
int backend_tolerance(const char *number);

/* Applies --trace-only to our own translator. Returns -1 with an error set if the options contradict it. */
int backend_skip_if(bool skips);

/* Reports the result of --check-backend, if that was given. Returns the exit status for a program that has ended with
 * `status`. */
int backend_check_status(int status);
