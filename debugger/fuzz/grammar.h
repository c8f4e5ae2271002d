/* debugger/fuzz/grammar.h: the programs that the fuzzer writes, as a weighted grammar.
 *
 * A rule is Python text in which `$name` stands for an expansion of that symbol. The lines of an expansion take the
 * indentation of the line on which it starts. Programs are mostly well typed because a name always holds one kind of
 * value, as a global and as each function's parameter:
 *
 *     x y X   arrays        n m N M   ints       r R   floats       s S   strings      ts TS   lists of arrays
 *     a b A B boxes         xs ys XS  int lists  d D   dicts        i     the index of the enclosing loop
 *
 * `_IDS` and `_RANKS` are keyed by the addresses of what `_HELD` keeps alive; no address is ever observed.
 *
 * Every program ends: loops are bounded, functions call only lower levels, and what could double is cut back. */
#pragma once

#include <stddef.h>

/* What holds at a place in a program. A rule may be used only where all that it needs holds. */
typedef enum {
    WITH_NUMPY = 1 << 0,
    WITH_TORCH = 1 << 1,
    MAY_BREAK = 1 << 2, /* Chosen per program, so that many are whole graphs. */
    MAY_RAISE = 1 << 3, /* Also chosen per program, so that many run to their end. */
    IN_FUNCTION = 1 << 4,
    IN_LOOP = 1 << 5,
    IN_HANDLER = 1 << 6,
    IN_GENERATOR = 1 << 7,
    RETURNS_ARRAY = 1 << 8,
    HAS_INDEX = 1 << 9,
    CALLS_LEVEL_0 = 1 << 10,
    CALLS_LEVEL_1 = 1 << 11,
    /* No exception is in a variable. A traceback that is kept, as `locals()` would keep it, keeps its frames' later
     * values alive in plain Python only; docs/exactness.md lists that difference, so programs stay clear of it. */
    NO_ERROR_BOUND = 1 << 12,
    HAS_HOOKS = 1 << 13, /* Chosen per program: its own code runs beneath operations. */
} Context;

typedef struct {
    int weight;
    const char *text;
    unsigned needs;
} Rule;

typedef enum { NESTING_EXPRESSION, NESTING_STATEMENT, NESTING_COUNT } Nesting;

typedef struct {
    const char *name;
    const Rule *rules; /* Ends with a zero weight. Some rule that is never left out must fit anywhere. */
    /* The chance that a program leaves out each rule but the first. In a program with few features and variables, they
     * meet more often, and the state that changes between calls is state that the program reads. */
    int omitted_percent;
    unsigned grants, revokes;
    /* For a recursive symbol, the text that takes its place more and more often as its kind of nesting deepens. */
    const char *simpler;
    Nesting nesting;
} Symbol;

#define RULES(...) ((const Rule[]){__VA_ARGS__, {0}})

/* Each table ends with a NULL name. The start symbol is "program". */
extern const Symbol expression_symbols[], statement_symbols[], program_symbols[];
