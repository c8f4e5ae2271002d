/* vm/code.h: a code object, decoded once into instructions that are the same on every CPython version. */
#pragma once

#include "vm/python.h"
#include "vm/reasons.h"

/* Lines count from 1 and columns are 0-based UTF-8 bytes. -1 where the compiler gave none. */
typedef struct {
    int line, end_line, column, end_column;
} Position;

/* One Instruction stands for each that `dis` shows, in the same order. It holds only what is needed to run it. */
typedef struct {
    uint8_t operation; /* An Operation of vm/operations.h. */
    uint8_t opcode;    /* This interpreter's number for it; see opcode_name(). */
    bool flag;         /* A second operand, whose meaning the operation gives. */
    bool has_line;
    int argument;       /* Version-neutral: an index, a count, or the instruction that a jump goes to. */
    PyObject *constant; /* The constant, name or keyword names. Borrowed from the code object. */
} Instruction;

/* The less used facts about an instruction, kept apart so that instructions take little of the processor's cache. */
typedef struct {
    Position position;
    PyObject *stand_in;  /* See vm/stand_in_frame.h. Made on first use. */
    int offset;          /* In bytes, as `dis` shows it. */
    int handler;         /* The instruction that handles an exception raised here, or -1. */
    int handler_depth;   /* The stack depth that the handler expects. */
    bool handler_lasti;  /* The handler wants the raising instruction pushed beneath the exception. */
    uint32_t counted_in; /* For the translator: the generation of counters that has counted a break here. */
} Annotation;

/* How a framework's compiler treats the functions with some code; see translator/capture/controls.c. */
typedef enum { CONTROL_NONE, CONTROL_SUBSTITUTED, CONTROL_SKIPS_CALLEE } CodeControl;

/* A decoded code object. It is attached to that object, and lives exactly as long. */
typedef struct {
    PyCodeObject *object;  /* Borrowed. */
    PyObject *local_names; /* For each local, whether it is a cell or a free variable. */
    bool *is_cell;         /* Per local: it is a cell or a free variable. */
    int local_count;
    int free_count;
    int body;            /* The first instruction after the prologue; the ones before it belong to no line. */
    bool hidden;         /* Part of the prelude: left out of backtraces, stepping and tracebacks. */
    bool is_library;     /* The standard library's or a framework's: see vm/file_roles.h. */
    Reason refusal;      /* Why the executor will not run this code, or REASON_NONE. */
    int refused_at;      /* The first instruction that the executor refuses. */
    uint32_t counted_in; /* For the translator: the generation of counters that has counted this refusal. */
    uint8_t forbidden;   /* For the translator: a bit for each EventKind that is an error beneath this code. */
    uint8_t control;     /* A CodeControl. The recorder is offered each call of substituted code. */
    uint64_t entered_by; /* The serial of the latest recorder to hear of a call of this code. */
    /* For the observer: while this equals `stepping_generation`, no instruction is announced. */
    uint64_t ignored_in;
    uint64_t observer_note; /* For the observer, to remember something about this code. Starts at 0. */
    int count;
    Annotation *annotations; /* One for each instruction. */
    Instruction instructions[];
} Code;

/* The observer changes this number to make every Code.ignored_in stale at once. Never 0. */
extern uint64_t stepping_generation;

/* The decoded form of a code object. Returns NULL with an exception set on failure. */
Code *code_of(PyCodeObject *object);

/* The name that `dis` gives an opcode of this interpreter. Never NULL. */
const char *opcode_name(int opcode);

/* Whether this instruction, if it is the first such, ends a function's prologue. From 3.15 a generator expression's
 * prologue has a RESUME of its own, after which it takes the iterator of its outermost iterable. */
bool opcode_starts_body(int opcode, int argument);

/* Why the executor refuses an opcode with this argument, or REASON_NONE if it runs it. */
Reason opcode_refusal(int opcode, int argument);
