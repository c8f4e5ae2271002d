#include "debugger/session/rank.h"

#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"

static struct {
    int chosen; /* The rank to debug, or -1. */
    bool all;   /* The other ranks add to the chosen one's report. */
    int answer; /* Whether this process is that rank, or -1 until asked. */
    int count, count_here;
} ranks = {.chosen = -1, .answer = -1};

/* -1 unless the variable holds a number. */
static int number_in(const char *variable) {
    const char *text = getenv(variable);
    int number;
    if (text == NULL || parse_number(text, variable, 0, &number) < 0) {
        PyErr_Clear();
        return -1;
    }
    return number;
}

int rank_choose(const char *text) {
    ranks.all = strcmp(text, "all") == 0;
    text = ranks.all ? "0" : text;
    int rank, size = number_in("RANK") < 0 ? -1 : number_in("WORLD_SIZE");
    if (parse_number(text, "the rank", 0, &rank) < 0) {
        return -1;
    }
    if (size < 0 && rank > 0) {
        return fail("--rank needs the RANK and WORLD_SIZE that a launcher sets, as in: "
                    "torchrun --nproc-per-node 2 -m sotdb run --rank 1 SCRIPT");
    }
    if (size > 0 && rank >= size) {
        return fail("there is no rank %d; the job has %s, from 0", rank, text_count(size, "rank"));
    }
    ranks.chosen = rank;
    return 0;
}

int rank_in_job(void) {
    return number_in("WORLD_SIZE") > 1 ? number_in("RANK") : -1;
}

int rank_own(void) {
    return Py_MAX(rank_in_job(), 0);
}

/* The answer is settled once, since the program may set these variables for processes of its own. */
bool rank_is_chosen(void) {
    if (ranks.answer >= 0) {
        return ranks.answer;
    }
    int own = rank_in_job();
    ranks.count = own < 0 ? 1 : number_in("WORLD_SIZE");
    ranks.count_here = own < 0 || number_in("LOCAL_WORLD_SIZE") < 1 ? ranks.count : number_in("LOCAL_WORLD_SIZE");
    const char *named = getenv("SOTDB_RANK");
    if (own >= 0 && ranks.chosen < 0 && named != NULL && rank_choose(named) < 0) {
        complain("sotdb: SOTDB_RANK: %s", take_error());
    }
    if (own > 0 && ranks.chosen < 0) {
        complain("sotdb: rank %d runs without the debugger; --rank or SOTDB_RANK picks another than 0.", own);
    }
    ranks.answer = own < 0 || own == Py_MAX(ranks.chosen, 0);
    return ranks.answer;
}

int rank_count(void) {
    (void)rank_is_chosen();
    return ranks.count;
}

int rank_count_here(void) {
    (void)rank_is_chosen();
    return ranks.count_here;
}

bool rank_is_one_of_all(void) {
    return rank_count() > 1 && ranks.all;
}
