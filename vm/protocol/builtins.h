/* vm/protocol/builtins.h: the C functions that the executor can call inside a segment. Any other is a break. */
#pragma once

#include "vm/protocol/protocol.h"

/* The fields after `names` are tried in order; each may be left out.
 *
 * A signature has one letter per positional argument, the last of which repeats, then optionally `:` and a letter for
 * keyword arguments (by default v). A leading `!` refuses subclasses of the owner, whose overrides C would call.
 *   e        stored or handed back without being looked at
 *   v t c k  plain all the way down: PLAIN_VALUE, PLAIN_TEXT, PLAIN_COMPARABLE, PLAIN_KEY
 *   n        the other operand of a number's or a string's method, which looks only at its own kind
 *   o r      a container whose items are read but not looked at: now (OPEN_VIEW), or later too (OPEN_REAL)
 *   s h j    an iterable consumed now, whose items are: not looked at; hashed; plain values
 *   i        an iterable consumed later
 *   m        an exact dict, copied now
 *   w u      the container that is changed: without being read; after being read */
typedef struct {
    const char *owners; /* Paths of modules or classes, separated by spaces. */
    /* Attributes of the owners. Any that this Python lacks is skipped; `*` is every other method. */
    const char *names;
    const char *signature;
    const char *prelude; /* A prelude function that takes the builtin and then its arguments. */
    Handler *handler;    /* Tried first, and may decline. */
    Reason reason;       /* For the break, when nothing above applies. */
} BuiltinRule;

int builtins_initialize(void);

/* Adds rules, which must stay alive. The first rule for a function wins. -1 with an exception set on failure. */
int builtins_register(const BuiltinRule *rules, size_t count);

/* Adds a rule for one object. */
int builtins_register_object(PyObject *callable, const BuiltinRule *rule);

/* What identifies a C function in a table: the same for every binding of it. */
static inline uintptr_t callable_key(PyObject *callable) {
    return is_builtin_function(callable) ? (uintptr_t)((PyCFunctionObject *)callable)->m_ml : (uintptr_t)callable;
}

/* Carries out a call by its rule. OUTCOME_DECLINED if it has none. */
Outcome builtin_call(Executor *executor, const Call *call);

/* Makes the call if its arguments fit the signature; otherwise OUTCOME_DECLINED. */
Outcome signature_call(Executor *executor, const Call *call, const char *signature);

/* Breaks at a call of C code, blaming an array among the arguments if `reason` is about data. */
Outcome break_at_call(Executor *executor, const Call *call, Reason reason);

/* Adds the C helpers of the prelude to its builtins. */
int intrinsics_initialize(void);

/* Whether a `lazy import` names this missing attribute of a package as a submodule, which CPython then loads. */
bool awaits_lazy_submodule(Executor *executor, PyObject *module, PyObject *name);
