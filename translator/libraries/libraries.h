/* translator/libraries/libraries.h: each array library is a table. What no table lists is a break.
 *
 * No rule needs to say whether a function is pure or how it shapes its result: a replay makes every call once and in
 * order, and checks each piece of metadata where the program read it. */
#pragma once

#include "vm/protocol/builtins.h"

typedef enum {
    ROLE_NONE,
    ROLE_OPERATION,     /* Returns arrays or nothing. If it turns out to return a number, it has read data. */
    ROLE_UNPREDICTABLE, /* An operation whose result is not decided by its arguments. */
    ROLE_METADATA,      /* Reads an array's metadata or a setting. */
    ROLE_ACTION,        /* Changes a setting. */
    ROLE_DISPATCH,      /* Asks whether its arguments' types override the library, which the guards have settled. */
    ROLE_COMPILING,     /* Tells a library whether it is being compiled. */
    ROLE_DATA,          /* Turns an array's contents into Python values. */
    ROLE_EXCLUDED,      /* A break, for the rule's reason. */
    ROLE_INLINED,       /* Python code that the executor runs, though a later rule would make it an operation. */
    ROLE_REPLACED,      /* The rule's function of the prelude is called with it, and then with its arguments. */
    ROLE_KERNEL,        /* The user's own C function: an operation that may also return a number. */
    ROLE_COUNT,
} Role;

typedef struct {
    const char *owners; /* Paths, separated by spaces. */
    /* Their attributes. A name that ends in `*` takes every C function that starts so, bar special methods; with
     * `python` it takes the public Python functions too. The first rule for a function wins. */
    const char *names;
    Role role;
    const char *why; /* For ROLE_EXCLUDED and ROLE_INLINED. */
    bool python;
    Reason reason; /* For ROLE_EXCLUDED, if there is a better one than REASON_UNRECORDED_OPERATION. */
    /* The function may be given any object, such as a function of the program's to call, and may give a handle. */
    bool opaque;
    bool late;           /* The owners are modules, which may be imported after the library itself. */
    const char *prelude; /* For ROLE_REPLACED. */
} LibraryRule;

/* The Python code that stands for something in an exported graph. A list of these ends with {NULL}. */
typedef struct {
    const char *name, *code;
} LibraryCode;

/* What is needed to write a graph as a Python file (translator/text/source.h). */
typedef struct {
    const char *submodules; /* Where a function is looked for by name after the module itself, separated by spaces. */
    const char *registry_path;  /* Where the registry's functions are found, as the `_op` of an operator or overload. */
    const char *constructor;    /* A repr that starts so is code once the module's name is put before it: "dtype(". */
    const LibraryCode *values;  /* By repr: the values whose repr is not code. */
    const LibraryCode *handles; /* By the name of a handle's type: an example of it. */
    /* Defines MODULE_example(shape, dtype), which makes an input. Its integers are 0 and 1, which suit most indices. */
    const char *example_maker;
} LibraryExport;

/* Settings that matter, and are guarded, only while the library's second setting says that autocast is on. */
typedef struct {
    const char *getters; /* Each takes one of `devices`. */
    const char *devices;
} LibraryAutocast;

typedef struct {
    const char *module;
    /* Paths of exact types, separated by spaces. One that ends in `+` brings its subclasses that are written in C. */
    const char *array_types, *value_types, *handle_types;
    const char *settings; /* Functions of no argument that every graph is guarded on. */
    const char *modes;    /* Like `settings`, but while one is true every operation is a break. */
    /* Like `settings`, but while it is true the program's code hears of each operation, and each read of metadata. */
    const char *listeners;
    const char *muting; /* Context managers, inside which no mode or listener hears anything. */
    LibraryAutocast autocast;
    const char *shared; /* Objects that operations read, so that a write to one cannot wait for a segment's end. */
    const char *boxed;  /* An attribute of a dtype that is true when the elements are Python objects. */
    /* An attribute of a value that is 1 for the library's own single instance. Any other instance may carry state that
     * == passes over, and operations tell it from its equals. */
    const char *single;
    const char *plumbing; /* Dictionaries that a module's attributes live in, left out of the names of inputs. */
    const char *registry; /* How the module starts of the C functions that are made on demand, all operations. */
    bool folds;    /* Data that comes from constants alone may be read without a break, as in int(prod(shape)). */
    bool compiles; /* Operations on its arrays may be handed to a torch.compile backend. */
    LibraryExport export;
    const LibraryRule *rules;
    size_t rule_count;
    const BuiltinRule *builtins; /* The rules for the library's helper types. */
    size_t builtin_count;
} LibraryTable;

extern const LibraryTable numpy_table, torch_table, paddle_table;

/* Each table in turn, whether or not its library is loaded; NULL past the last. */
const LibraryTable *library_table_at(size_t index);

/* For an operator on a large NumPy array that only the operand stack holds: a new function that does the same, and
 * writes the result over that array when it can. Otherwise NULL, with no exception set. */
PyObject *numpy_reusing_temporaries(const Call *call);

/* The handler of `apply` of a custom autograd.Function. Declines unless the function's code can reach nothing but
 * tensors. */
Handler torch_apply_custom_function;

/* A table whose library the program has imported. */
typedef struct {
    const LibraryTable *table;
    int number;
    PyObject *settings, *modes, *listeners, *autocast_getters, *autocast_devices; /* Lists. */
    bool has_had_listeners; /* From then on, sotdb's own reads of metadata check for them. */
} Library;

typedef struct {
    const Library *library; /* NULL for sotdb's own. */
    const LibraryRule *rule;
    PyObject *callable;
    char name[];
} LibraryFunction;

/* Loads the table of each library that has been imported since the last call. -1 with an exception set on failure. */
int libraries_refresh(void);

/* Adds one function, which is kept alive. */
int libraries_add(const Library *library, const LibraryRule *rule, PyObject *callable, const char *name);

const LibraryFunction *library_function(PyObject *callable);
/* Like library_function(), and also finds a function of a library's registry that has not been met before. One
 * with no name takes that of `holder`, the object whose method is calling it, which may be NULL. */
const LibraryFunction *library_discover(PyObject *callable, PyObject *holder);
Nature library_listed_nature(PyTypeObject *type);
static inline Nature library_nature(PyTypeObject *type) {
    return *library_filter_mark(type) ? library_listed_nature(type) : NATURE_OTHER;
}
const Library *library_of_array(PyObject *array);
const Library *library_of_type(PyTypeObject *type); /* NULL if the type is no library's. */
const Library *library_numbered(int number);
/* Whether the type is of values that have the attribute `single`; and whether a value is of such a type but is not
 * the library's single instance. */
bool library_tells_apart(PyTypeObject *type);
bool library_is_unshared(PyObject *value);
/* Whether one of the table's `listeners` is there now. */
bool library_has_listeners(const Library *library);
bool library_is_shared(PyObject *object);
bool library_is_plumbing(PyObject *name);

/* New references, or NULL with no exception set. */
PyObject *array_dtype(PyObject *array);
PyObject *array_shape(PyObject *array);

/* (dtype, shape as some kind of tuple). NULL, with no exception set, for an array that no operation may be given. */
PyObject *array_metadata(PyObject *array);

/* An empty array of the type, to take the place of one that no longer exists. NULL with an exception set. */
PyObject *array_placeholder(PyTypeObject *type);

/* (role, why) of a callable as two str, or None; for the test that walks the libraries' namespaces. */
PyObject *library_describe(PyObject *module, PyObject *callable);
