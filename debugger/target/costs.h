/* debugger/target/costs.h: what a target can charge to a cause, or to the program as a whole. */
#pragma once

/* Recordings store these numbers: add new ones at the end. */
typedef enum {
    COST_SECONDS,   /* Compile time that a cause made necessary. No second is charged twice. */
    COST_GRAPHS,    /* Graphs that a cause made necessary. */
    COST_FAILURE,   /* 1 for each time that a cause raised an exception in the program. */
    COST_DISCARDED, /* For no cause: the seconds of a translation that gave no graph. */
    COST_BACKEND,   /* For no cause: the seconds of a translation that were the compiler backend's. */
    COST_KIND_COUNT
} CostKind;
