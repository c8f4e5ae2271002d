#include "debugger/fuzz/fuzz.h"

#include "debugger/fuzz/findings.h"
#include "debugger/fuzz/generator.h"
#include "debugger/fuzz/options.h"
#include "debugger/fuzz/progress.h"
#include "debugger/fuzz/reducer.h"
#include "debugger/fuzz/trial.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

enum { BATCH_SIZE = 40, SECONDS_BETWEEN_LOGGED_LINES = 10 };
enum { STATUS_CLEAN, STATUS_FOUND, STATUS_INTERRUPTED = 130 };

typedef struct {
    FuzzOptions options;
    double started, last_progress;
    Totals totals;
    int earlier_findings, saved;
    Progress progress;
} Campaign;

/* One child's share of a round. */
typedef struct {
    Batch batch;
    uint64_t first;
    size_t count;
    char *programs[BATCH_SIZE];
    Outcome outcomes[BATCH_SIZE];
} Share;

typedef struct {
    Outcome outcome; /* The outcome of the smallest program so far. */
    double timeout, deadline;
} Reduction;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static const char *totals_text(const Campaign *campaign) {
    return text_format("%s, %s (%d new), %d unusable; %ld translations, %ld replays, %ld breaks; %.0f s",
                       text_count(campaign->totals.programs, "program"),
                       text_count(campaign->totals.findings, "finding"), campaign->saved, campaign->totals.unusable,
                       campaign->totals.translations, campaign->totals.replays, campaign->totals.breaks,
                       now() - campaign->started);
}

static void clear_progress(void) {
    if (isatty(STDERR_FILENO)) {
        fputs("\r\033[K", stderr);
    }
}

static void show_progress(Campaign *campaign) {
    TEXT_SCOPE;
    bool on_terminal = isatty(STDERR_FILENO);
    if (on_terminal || now() - campaign->last_progress >= SECONDS_BETWEEN_LOGGED_LINES) {
        campaign->last_progress = now();
        clear_progress();
        /* A line that wrapped could not be erased, so wrapping is off while it is written. */
        fprintf(stderr, on_terminal ? "\033[?7l%s\033[?7h" : "%s\n", totals_text(campaign));
    }
}

static void print_detail(const Outcome *outcome) {
    for (const char *line = outcome->detail; *line != '\0'; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        say("    %.*s\n", length, line);
        line += length;
    }
}

static CandidateAnswer has_same_verdict(char *program, void *context) {
    Reduction *reduction = context;
    Outcome outcome;
    if (now() >= reduction->deadline || try_program(program, reduction->timeout, &outcome) < 0) {
        return CANDIDATE_STOP;
    }
    if (outcome.verdict != reduction->outcome.verdict) {
        return CANDIDATE_REJECTED;
    }
    reduction->outcome = outcome;
    return CANDIDATE_ACCEPTED;
}

/* Reduces and saves a finding. If the reduction is interrupted, the smallest program so far is saved. */
static int report_finding(Campaign *campaign, uint64_t index, char **program, const Outcome *outcome) {
    const FuzzOptions *options = &campaign->options;
    /* The timeout is short: dropping a statement can make a loop endless, and a hang repeats in most candidates. */
    Reduction reduction = {*outcome, Py_MIN(options->timeout, 1), now() + options->reduce_seconds};
    clear_progress();
    say("program %llu: %s\n", (unsigned long long)index, verdict_name(outcome->verdict));
    console_flush();
    reduce_program(program, has_same_verdict, &reduction);
    print_detail(&reduction.outcome);
    campaign->totals.findings++;

    PyObject *interruption = PyErr_GetRaisedException();
    bool is_new;
    const char *path = finding_save(options->directory, *program, &is_new);
    if (path == NULL) {
        Py_XDECREF(interruption);
        say("    it could not be saved:\n%s", *program);
        return -1;
    }
    campaign->saved += is_new;
    say("    %s %s\n", is_new ? "saved as" : "already saved as", path);
    console_flush();
    PyErr_SetRaisedException(interruption);
    return interruption == NULL ? 0 : -1;
}

static bool has_found_enough(const Campaign *campaign) {
    return campaign->totals.findings - campaign->earlier_findings >= campaign->options.max_findings;
}

static bool should_stop(const Campaign *campaign) {
    const FuzzOptions *options = &campaign->options;
    return campaign->totals.programs >= options->count || has_found_enough(campaign) ||
           (options->seconds > 0 && now() - campaign->started >= options->seconds);
}

static char *generate(const FuzzOptions *options, uint64_t index) {
    return generate_program((uint64_t)options->seed, index, strcmp(options->library, "torch") == 0);
}

static int start_share(const Campaign *campaign, Share *share) {
    for (size_t index = 0; index < share->count; index++) {
        share->programs[index] = generate(&campaign->options, share->first + index);
    }
    return batch_start(&share->batch, share->programs, share->count, campaign->options.timeout);
}

static int count_share(Campaign *campaign, Share *share) {
    for (size_t index = 0; index < share->count && !has_found_enough(campaign); index++) {
        Outcome *outcome = &share->outcomes[index];
        if (outcome->verdict == VERDICT_NOT_RUN &&
            (batch_start(&share->batch, share->programs + index, share->count - index, campaign->options.timeout) < 0 ||
             batch_finish(&share->batch, outcome) < 0)) {
            return -1;
        }
        campaign->totals.programs++;
        campaign->totals.unusable += outcome->verdict == VERDICT_UNUSABLE;
        campaign->totals.translations += outcome->translations;
        campaign->totals.replays += outcome->replays;
        campaign->totals.breaks += outcome->breaks;
        bool is_finding = verdict_is_finding(outcome->verdict);
        OWNED_TEXT reduced = is_finding ? text_copy(share->programs[index]) : NULL;
        if ((is_finding && report_finding(campaign, share->first + index, &reduced, outcome) < 0) ||
            progress_add(&campaign->progress, share->first + index, share->programs[index], outcome, reduced) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Runs one share on each child at once, then counts them in order, so that the output does not depend on timing. */
static int run_round(Campaign *campaign, Share *shares) {
    TEXT_SCOPE;
    const FuzzOptions *options = &campaign->options;
    int next = campaign->totals.programs, started = 0;
    memset(shares, 0, options->jobs * sizeof(Share));
    for (; started < options->jobs && next < options->count; next += (int)shares[started++].count) {
        shares[started].first = (uint64_t)options->first + next;
        shares[started].count = Py_MIN(BATCH_SIZE, options->count - next);
        if (start_share(campaign, &shares[started]) < 0) {
            break;
        }
    }
    for (int job = 0; job < started; job++) {
        batch_finish(&shares[job].batch, shares[job].outcomes);
    }
    for (int job = 0; job < options->jobs; job++) {
        if (!PyErr_Occurred()) {
            count_share(campaign, &shares[job]);
        }
        for (size_t index = 0; index < BATCH_SIZE; index++) {
            free(shares[job].programs[index]);
        }
    }
    return progress_save(&campaign->progress);
}

/* Does once what each child would otherwise repeat. Children fork, so no library may start a pool of threads. */
static bool prepare_for_children(const char *library) {
    setenv("OMP_NUM_THREADS", "1", 1);
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    OWNED module = PyImport_ImportModule(strcmp(library, "numpy") == 0 ? "numpy.random" : library);
    /* The reducer's candidates warn when compiled. */
    OWNED quiet = module ? call_python("warnings", "simplefilter", "s", "ignore") : NULL;
    OWNED captured = quiet ? call_python("sotdb._core", "capture", "O", &PyTuple_Type) : NULL;
    OWNED result = captured ? PyObject_CallNoArgs(captured) : NULL; /* The first call fills the translator's tables. */
    return result != NULL;
}

static int run_campaign(Campaign *campaign) {
    const FuzzOptions *options = &campaign->options;
    if (progress_resume(&campaign->progress, &campaign->options, &campaign->totals) < 0 ||
        !prepare_for_children(options->library)) {
        return STATUS_FOUND;
    }
    Share *shares = allocate(options->jobs, sizeof(Share));
    campaign->earlier_findings = campaign->totals.findings;
    say("seed %d, %s", options->seed, options->library);
    if (campaign->totals.programs > 0) {
        say("; resumed after %s", text_count(campaign->totals.programs, "program"));
    }
    say("\n");
    console_flush();
    campaign->started = campaign->last_progress = now();
    while (!should_stop(campaign) && run_round(campaign, shares) == 0) {
        show_progress(campaign);
    }
    free(shares);
    clear_progress();
    PyObject *pending = PyErr_GetRaisedException();
    say("%s\n", totals_text(campaign));
    PyErr_SetRaisedException(pending);
    bool tested_nothing = campaign->totals.programs > 0 && campaign->totals.unusable == campaign->totals.programs;
    return campaign->totals.findings > 0 || tested_nothing ? STATUS_FOUND : STATUS_CLEAN;
}

static int print_programs(const FuzzOptions *options) {
    for (int index = 0; index < options->count && !ferror(stdout) && PyErr_CheckSignals() == 0; index++) {
        OWNED_TEXT program = generate(options, (uint64_t)options->first + index);
        fputs(finding_script(program), stdout);
    }
    fflush(stdout);
    return STATUS_CLEAN;
}

/* Clears the pending exception, prints it as one line, and returns the exit status. */
static int report_error(const char *subject) {
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_Clear();
        return STATUS_INTERRUPTED;
    }
    complain("sotdb: %s: %s", subject, take_error());
    return STATUS_FOUND;
}

static int check_files(const FuzzOptions *options) {
    int status = STATUS_CLEAN;
    for (int index = 0; index < options->file_count && status != STATUS_INTERRUPTED; index++) {
        const char *path = options->files[index];
        OWNED_TEXT program = finding_load(path);
        Outcome outcome;
        if (program == NULL || try_program(program, options->timeout, &outcome) < 0) {
            status = report_error(path);
        } else {
            say("%s: %s\n", path, verdict_name(outcome.verdict));
            print_detail(&outcome);
            status = outcome.verdict == VERDICT_SAME ? status : STATUS_FOUND;
        }
        console_flush();
    }
    return status;
}

int fuzz_main(int argc, char **argv) {
    Campaign campaign = {0};
    int status = fuzz_options_parse(&campaign.options, argc, argv);
    if (status >= 0) {
        return status;
    }
    if (campaign.options.print) {
        status = print_programs(&campaign.options);
    } else {
        status = campaign.options.file_count > 0 ? check_files(&campaign.options) : run_campaign(&campaign);
    }
    progress_close(&campaign.progress);
    return PyErr_Occurred() ? report_error("fuzz") : status;
}
