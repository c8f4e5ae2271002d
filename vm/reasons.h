/* vm/reasons.h: every event that translation can report, and every reason for one. */
#pragma once

/* X(id, name). The name is what users type and what files store. */
#define EVENT_KINDS(X)                                                                                                 \
    X(BREAK, "BreakGraphError")                                                                                        \
    X(FALLBACK, "FallbackError")                                                                                       \
    X(INNER_ERROR, "InnerError")                                                                                       \
    X(GUARD_MISS, "GuardMiss")                                                                                         \
    X(MISMATCH, "Mismatch")

/* X(id, name, kind, message, hint). Files store the name, never the number, so rows may move. */
#define REASONS(X)                                                                                                     \
    X(DATA_DEPENDENT_BRANCH, "data_dependent_branch", BREAK, "this branch depends on the contents of an array",        \
      "compute both sides and choose with where()")                                                                    \
    X(ARRAY_DATA_READ, "array_data_read", BREAK, "this turns the contents of an array into a Python value",            \
      "keep the value as an array, or read it after the captured function returns")                                    \
    X(SIZE_FROM_DATA, "size_from_data", BREAK, "this needs to know a size that comes from the contents of an array",   \
      "state what always holds of the size with torch._check()")                                                       \
    X(RANDOM_BRANCH, "random_branch", BREAK, "this compares a random number",                                          \
      "draw an array of random numbers and choose with where()")                                                       \
    X(CUSTOM_GRADIENT, "custom_gradient", BREAK,                                                                       \
      "this calls an autograd.Function whose forward may reach Python state from beneath C",                           \
      "let forward use only tensors, numbers, its context, torch, and functions that do the same")                     \
    X(BACKWARD_PASS, "backward_pass", BREAK,                                                                           \
      "a backward pass runs the program's hooks, so it cannot be part of a graph",                                     \
      "return the loss, and call backward() after the captured function returns")                                      \
    X(INPUT_OUTPUT, "input_output", BREAK, "this call reads or writes a file or the terminal",                         \
      "move it out of the captured function, or use sotdb.psdb.print")                                                 \
    X(FRAME_INSPECTION, "frame_inspection", BREAK, "this call looks at the interpreter's frames",                      \
      "move the warning, logging or introspection out of the captured function")                                       \
    X(UNKNOWN_FUNCTION, "unknown_function", BREAK, "this calls a C function whose effects are not known",              \
      "call it outside the captured function and pass its result in")                                                  \
    X(UNSUPPORTED_ARGUMENT, "unsupported_argument", BREAK,                                                             \
      "a C function is given an object whose own code it may run",                                                     \
      "pass arrays, numbers, strings and builtin containers of them")                                                  \
    X(UNSUPPORTED_OBJECT, "unsupported_object", BREAK, "this uses an object whose state lives in C",                   \
      "read what you need from it outside the captured function")                                                      \
    X(UNRECORDED_OPERATION, "unrecorded_operation", BREAK, "this array function cannot be part of a graph",            \
      "call it outside the captured function")                                                                         \
    X(ARRAY_MODE, "array_mode", BREAK, "a mode intercepts the library's operations",                                   \
      "leave the mode before calling the captured function")                                                           \
    X(SHARED_STATE_WRITE, "shared_state_write", BREAK, "this changes state that later operations may read",            \
      "make the change before calling the captured function")                                                          \
    X(FINALIZER, "finalizer", BREAK, "this makes an object whose destruction runs code",                               \
      "make the object outside the captured function, or replace __del__ with a context manager")                      \
    X(CLASS_DEFINITION, "class_definition", BREAK, "this defines a class", "define the class at module level")         \
    X(FIRST_IMPORT, "first_import", BREAK, "this import may run a module's code", "import it at module level")         \
    X(LAZY_IMPORT, "lazy_import", BREAK, "this first use of a lazy import runs a module's code",                       \
      "use the name once before the captured call, or import it without `lazy`")                                       \
    X(NATIVE_GENERATOR, "native_generator", BREAK, "this resumes a generator that was started outside capture",        \
      "create the generator inside the captured function, or pass in a list")                                          \
    X(CALL_DEPTH, "call_depth", BREAK, "calls nest too deeply to be inlined", "turn the recursion into a loop")        \
    X(REQUESTED_BREAK, "requested_break", BREAK, "psdb.breakgraph() asks for a break", "remove the call")              \
    X(ASYNC_CODE, "async_code", FALLBACK, "coroutines and asynchronous generators run natively",                       \
      "capture the synchronous functions that it calls")                                                               \
    X(EXCEPTION_GROUPS, "exception_groups", FALLBACK, "code with except* runs natively",                               \
      "move the try statement into a caller")                                                                          \
    X(TYPE_PARAMETERS, "type_parameters", FALLBACK, "code that declares type parameters or aliases runs natively",     \
      "declare them at module level")                                                                                  \
    X(NAMESPACE_BODY, "namespace_body", FALLBACK, "module and class bodies run natively",                              \
      "move the computation into a function")                                                                          \
    X(INTERPRETER_OPCODE, "interpreter_opcode", FALLBACK, "this instruction is private to the interpreter",            \
      "use bytecode as CPython's compiler writes it")                                                                  \
    X(TOO_MANY_VARIANTS, "too_many_variants", FALLBACK, "this code has been recorded too many times",                  \
      "catch GuardMiss to see what keeps changing, and pass it as an array or keep it fixed")                          \
    X(TRACE_TOO_LONG, "trace_too_long", FALLBACK, "one graph would exceed the limit on length",                        \
      "capture the body of the loop instead of the loop")                                                              \
    X(REQUESTED_FALLBACK, "requested_fallback", FALLBACK, "psdb.fallback() asks to stop translating",                  \
      "remove the call")                                                                                               \
    X(TRACE_FUNCTION, "trace_function", FALLBACK, "a trace or profile function sees only code that runs natively",     \
      "set it outside the captured function, or use sotdb.psdb.breakpoint")                                            \
    X(BACKEND_FAILED, "backend_failed", FALLBACK, "the backend failed, so these operations run uncompiled",            \
      "try backend='aot_eager' to see whether the fault is in tracing or in the compiler")                             \
    X(BACKEND_MISMATCH, "backend_mismatch", FALLBACK, "the backend's code gives a wrong result",                       \
      "export the graph with 'sir -o FILE.py' for the backend's authors; if it is only rounding, raise --tolerance")   \
    X(BACKEND_VARIANTS, "backend_variants", FALLBACK,                                                                  \
      "these operations have had too many kinds of input to compile more", "pad inputs to a few fixed shapes")         \
    X(OUT_OF_MEMORY, "out_of_memory", INNER_ERROR, "the recorder ran out of memory",                                   \
      "free some memory, or capture a smaller function")                                                               \
    X(RECORDER_FAULT, "recorder_fault", INNER_ERROR, "the recorder failed",                                            \
      "report this as a fault in sotdb; the program's result is unaffected")                                           \
    X(SHAPE_CHANGED, "shape_changed", GUARD_MISS, "the shape of an array changed",                                     \
      "pad inputs to a fixed shape; or leave it, as a size that keeps changing soon becomes symbolic")                 \
    X(SIZE_CONSTRAINED, "size_constrained", GUARD_MISS, "this line assumed something of a size that no longer holds",  \
      "rewrite the line so that it works for every size, or pad inputs to a few fixed shapes")                         \
    X(CONSTRAINT_VIOLATED, "constraint_violated", GUARD_MISS, "a size cannot vary as it was declared to",              \
      "change the declaration to what the code allows")                                                                \
    X(DTYPE_CHANGED, "dtype_changed", GUARD_MISS, "the dtype of an array changed", "convert inputs to one dtype")      \
    X(VALUE_CHANGED, "value_changed", GUARD_MISS, "a Python value that the graph depends on changed",                  \
      "pass it as an array, or keep it fixed")                                                                         \
    X(VALUE_APPEARED, "value_appeared", GUARD_MISS, "an attribute, global or entry that was absent now exists",        \
      "set it up beforehand, or make one plain call first if that call sets it")                                       \
    X(DATA_DEPENDENT_SHAPE, "data_dependent_shape", GUARD_MISS,                                                        \
      "the size of an array depends on the contents of another",                                                       \
      "mask with where() instead of selecting, or pad to a fixed capacity")                                            \
    X(TYPE_CHANGED, "type_changed", GUARD_MISS, "the type of a value changed", "pass values of one type")              \
    X(IDENTITY_CHANGED, "identity_changed", GUARD_MISS, "an object was replaced, or now aliases another",              \
      "create functions and classes once, outside the loop")                                                           \
    X(STATE_CHANGED, "state_changed", GUARD_MISS, "a global setting of the array library changed",                     \
      "call the function under the same settings each time")                                                           \
    X(STRIDE_CHANGED, "stride_changed", GUARD_MISS, "the strides of an array changed",                                 \
      "give inputs one memory layout, for example with .contiguous() before the call")                                 \
    X(REQUIRES_GRAD_CHANGED, "requires_grad_changed", GUARD_MISS, "whether an array needs a gradient changed",         \
      "give the input the same setting on every call, the first included")                                             \
    X(DEVICE_CHANGED, "device_changed", GUARD_MISS, "the device of an array changed",                                  \
      "move inputs to one device before the call")                                                                     \
    X(INFERENCE_MODE_CHANGED, "inference_mode_changed", GUARD_MISS,                                                    \
      "an array was made or used in inference mode on one call, and not on another",                                   \
      "make the inputs and the calls all inside inference_mode(), warm-up included, or all outside it")                \
    X(LAYOUT_CHANGED, "layout_changed", GUARD_MISS, "an array is of another kind, such as sparse or conjugated",       \
      "convert inputs to one kind before the call")                                                                    \
    X(MARKING_CHANGED, "marking_changed", GUARD_MISS,                                                                  \
      "the sizes of an array that are marked dynamic or static changed",                                               \
      "mark the same sizes on every call, the first included")                                                         \
    X(NONE_CHANGED, "none_changed", GUARD_MISS, "a value is None on one call, and not on another",                     \
      "each case gets a graph of its own; for one graph, always pass a value, such as a neutral one")                  \
    X(LENGTH_CHANGED, "length_changed", GUARD_MISS, "the length of a container changed",                               \
      "keep the length fixed, or add to the container outside the function")                                           \
    X(KEYS_CHANGED, "keys_changed", GUARD_MISS, "the keys of a dict or the members of a set changed",                  \
      "have the same keys, in the same order, from the first call on")                                                 \
    X(VALUE_VANISHED, "value_vanished", GUARD_MISS, "an attribute, global or entry that existed is now absent",        \
      "keep it in place between calls")                                                                                \
    X(ALIASING_CHANGED, "aliasing_changed", GUARD_MISS, "two values are one object on one call, and two on another",   \
      "pass distinct objects on every call, or the same one on every call")                                            \
    X(BACKEND_CHANGED, "backend_changed", GUARD_MISS, "the function is compiled with another backend",                 \
      "make the backend once, and use that object for every call")                                                     \
    X(STALE_GRAPH, "stale_graph", MISMATCH, "a graph was reused after something that it depends on had changed",       \
      "make the change before the first call")                                                                         \
    X(WRONG_TRACING, "wrong_tracing", MISMATCH,                                                                        \
      "tracing is wrong: with no backend, the call differs from plain Python",                                         \
      "keep this line out of the compiled code, and report it with the script from 'sotdb reduce'")                    \
    X(WRONG_AOT_AUTOGRAD, "wrong_aot_autograd", MISMATCH, "AOT autograd is wrong: the traced graph itself is right",   \
      "keep this line out of the compiled code, and report it with the script from 'sotdb reduce'")                    \
    X(WRONG_BACKEND, "wrong_backend", MISMATCH, "the backend is wrong: the traced graph itself is right",              \
      "write this line another way or use another backend, and report it with the script from 'sotdb reduce'")

#define AS_EVENT_KIND(id, name) EVENT_##id,
typedef enum { EVENT_KINDS(AS_EVENT_KIND) EVENT_KIND_COUNT } EventKind;

/* REASON_NONE has no description. */
#define AS_REASON(id, name, kind, message, hint) REASON_##id,
typedef enum { REASON_NONE, REASONS(AS_REASON) REASON_COUNT } Reason;

typedef struct {
    const char *name;
    EventKind kind;
    const char *message;
    const char *hint;
} ReasonDescription;

extern const char *const event_kind_names[EVENT_KIND_COUNT];
extern const ReasonDescription reason_descriptions[REASON_COUNT];
