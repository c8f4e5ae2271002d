#include "debugger/fuzz/options.h"

#include "debugger/support/command_words.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

enum { MOST_JOBS = 256, LONGEST_SECONDS = 100000000, RANDOM_SEEDS = 1000000000 };

static int parse_seconds(const char *text, const char *what, double minimum, double *seconds) {
    *seconds = PyOS_string_to_double(text, NULL, NULL);
    PyErr_Clear();
    if (*seconds >= minimum && *seconds <= LONGEST_SECONDS) {
        return 0;
    }
    return fail("%s must be a number of seconds from %g to %d, not '%s'", what, minimum, LONGEST_SECONDS, text);
}

int fuzz_options_parse(FuzzOptions *options, int argc, char **argv) {
    const char *seed = NULL, *first = "0", *count = NULL, *seconds = "0", *max_findings = "10", *jobs = NULL;
    const char *timeout = "10", *reduce_seconds = "120";
    *options = (FuzzOptions){.library = "numpy", .directory = "sotdb-findings", .files = argv};
    const Option table[] = {
        {"--seed", "N", "Which sequence of programs (default: a random one, which is printed).", .text = &seed},
        {"--first", "N", "Start at this program of the sequence (default 0).", .text = &first},
        {"--count", "N", "Stop after N programs (default 1000, unless --time is given).", .text = &count},
        {"--time", "SECONDS", "Stop after this long.", .text = &seconds},
        {"--max-findings", "N", "Stop after N findings (default 10).", .text = &max_findings},
        {"--jobs", "N", "Child processes at a time (default: one for each processor).", .text = &jobs},
        {"--library", "NAME", "numpy (the default) or torch.", .text = &options->library},
        {"--timeout", "SECONDS", "Processor time for one run of a program (default 10).", .text = &timeout},
        {"--reduce-time", "SECS", "Time to shrink one finding (default 120).", .text = &reduce_seconds},
        {"--findings", "DIR", "Where findings are saved (default sotdb-findings).", .text = &options->directory},
        {"--db", "FILE", "Keep the campaign in this store, and resume it from there.", .text = &options->database},
        {"--print", NULL, "Print the programs and do not run them.", .flag = &options->print},
        {NULL},
    };
    int status = options_parse(table, false, argc, argv, &options->file_count);
    if (status >= 0) {
        return status;
    }
    options->jobs = (int)Py_MAX(1, Py_MIN(sysconf(_SC_NPROCESSORS_ONLN), MOST_JOBS));
    if (parse_seconds(seconds, "--time", 0, &options->seconds) < 0 ||
        parse_seconds(timeout, "--timeout", 0.001, &options->timeout) < 0 ||
        parse_seconds(reduce_seconds, "--reduce-time", 0, &options->reduce_seconds) < 0 ||
        parse_number(first, "--first", 0, &options->first) < 0 ||
        parse_number(max_findings, "--max-findings", 1, &options->max_findings) < 0 ||
        (seed != NULL && parse_number(seed, "--seed", 0, &options->seed) < 0) ||
        (count != NULL && parse_number(count, "--count", 1, &options->count) < 0) ||
        (jobs != NULL && parse_number(jobs, "--jobs", 1, &options->jobs) < 0)) {
        return usage_error();
    }
    if (options->jobs > MOST_JOBS) {
        set_error("--jobs must be at most %d", MOST_JOBS);
    } else if (strcmp(options->library, "numpy") != 0 && strcmp(options->library, "torch") != 0) {
        set_error("--library must be numpy or torch, not '%s'", options->library);
    } else if (options->database != NULL && (options->print || options->file_count > 0)) {
        set_error("--db keeps a campaign, so it goes with neither --print nor a FILE");
    } else if (seed == NULL) {
        OWNED drawn = call_python("secrets", "randbelow", "i", RANDOM_SEEDS);
        options->seed = (int)number_of(drawn);
    }
    options->has_seed = seed != NULL;
    if (count == NULL) {
        options->count = options->seconds > 0 && !options->print ? INT_MAX : 1000;
    }
    return PyErr_Occurred() ? usage_error() : -1;
}
