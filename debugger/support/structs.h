/* debugger/support/structs.h: structs that are described by one table of fields.
 *
 * The table is a macro with one row for each member, X(kind, member, key, forms). It declares the struct, and it drives
 * all that must visit every member: releasing, copying, masking secrets, and converting to and from plain Python data.
 * So a new member is one new row.
 *
 *     #define POINT_FIELDS(X) X(TEXT, label, "label", IN_REPORT) X(NUMBER, height, NULL, 0)
 *     DECLARE_STRUCT(Point, POINT_FIELDS);  in the header
 *     DEFINE_STRUCT(Point, POINT_FIELDS)    in the source
 *
 * A *form* is one shape of plain data, such as a row of the JSON report, and is named by one bit. `forms` has the bits
 * of the forms that carry the member, under `key`. A member with no forms never leaves the process.
 *
 * Each struct is a Python object that Python code cannot look into. It is counted as any other, so lists and dicts can
 * hold it, and it owns a reference to each object that it points to. An absent object is NULL, never None. Every call
 * needs the GIL. Those that return an int give -1 with an error set on failure. */
#pragma once

#include "debugger/support/text.h"

#include <stddef.h>

/* ---- The kinds of member: the C type of each, and what it holds ---- */

// NOLINTBEGIN(bugprone-macro-parentheses)
#define C_TYPE_TEXT PyObject *         /* A str of prose, in which secrets are masked. */
#define C_TYPE_STATEMENT PyObject *    /* A str that is part of a signature, and is masked as source. */
#define C_TYPE_NAME PyObject *         /* A str that things are looked up by, and so is never masked. */
#define C_TYPE_DATA PyObject *         /* Any object. It is written as it is, and is neither read nor masked. */
#define C_TYPE_LIST(Item) PyObject *   /* A list of structs. NULL is an empty one. */
#define C_TYPE_INLINE(Part) Part *     /* A struct, never NULL, whose keys stand among those of its owner. */
#define C_TYPE_SHARED(Part) Part *     /* A struct that others may hold too, or NULL. It is in no form. */
#define C_TYPE_NUMBER long             /* From 0 up, or -1 for None, which is how it starts. */
#define C_TYPE_COUNT long              /* Starts at 0. */
#define C_TYPE_REAL double             /* Like a COUNT and an ENUM, it is written as data but not read from it. */
#define C_TYPE_FLAG bool               /* False unless the data has True. */
#define C_TYPE_ENUM(Type) Type         /* Written as its number. */
#define C_TYPE_NAMED(Type, names) Type /* An enum, written as one of `names`, up to a NULL; "" is absent. */
// NOLINTEND(bugprone-macro-parentheses)

typedef enum {
    FIELD_TEXT,
    FIELD_STATEMENT,
    FIELD_NAME,
    FIELD_DATA,
    FIELD_LIST,
    FIELD_INLINE,
    FIELD_NUMBER,
    FIELD_COUNT,
    FIELD_REAL,
    FIELD_FLAG,
    FIELD_ENUM,
    FIELD_NAMED,
} FieldKind;

typedef unsigned Form;

/* Among a member's forms: its key is left out while it is absent, in place of being None, [] or False. */
enum { IF_PRESENT = 1 << 16 };

typedef struct StructType StructType;

typedef struct {
    const char *key;
    size_t offset;
    Form forms;
    FieldKind kind;
    const StructType *(*part)(void); /* Of a LIST or an INLINE. */
    const char *const *names;        /* Of a NAMED. */
} Field;

struct StructType {
    size_t size, field_count;
    const Field *fields;
    /* Optional: converts a list's items in place of struct_to_data(), where the table alone cannot give a form. */
    PyObject *(*item_data)(const void *instance, Form form);
};

typedef struct {
    PyObject base;
    const StructType *type;
} StructHead;

/* ---- Declaring ---- */

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIELD_LIST(Item) FIELD_LIST, .part = Item##_type
#define FIELD_INLINE(Part) FIELD_INLINE, .part = Part##_type
#define FIELD_SHARED(Part) FIELD_DATA
#define FIELD_ENUM(Type) FIELD_ENUM
#define FIELD_NAMED(Type, list) FIELD_NAMED, .names = list
#define AS_MEMBER(kind, member, key, forms) C_TYPE_##kind member;
#define AS_FIELD(kind, member, key, forms) {key, offsetof(Self, member), forms, FIELD_##kind},

#define DECLARE_STRUCT(Name, FIELDS)                                                                                   \
    const StructType *Name##_type(void);                                                                               \
    typedef struct Name {                                                                                              \
        StructHead head;                                                                                               \
        FIELDS(AS_MEMBER)                                                                                              \
    } Name

/* Any further argument is StructType.item_data. */
#define DEFINE_STRUCT(Name, FIELDS, ...)                                                                               \
    const StructType *Name##_type(void) {                                                                              \
        typedef Name Self;                                                                                             \
        static const Field fields[] = {FIELDS(AS_FIELD)};                                                              \
        static const StructType type = {sizeof(Self), COUNT_OF(fields), fields, __VA_ARGS__};                          \
        return &type;                                                                                                  \
    }

/* ---- Owning ---- */

/* A new struct with every member absent. It cannot fail, like allocate(). */
#define NEW(Name) ((Name *)struct_new(Name##_type()))

/* The struct that a PyObject is, borrowed; NULL for NULL. An object of another type is a bug, and aborts. */
#define AS(Name, object) ((Name *)struct_checked(object, Name##_type()))

/* As OWNED, Py_XNewRef() and FOR_EACH are for any object. */
#define OWNED_AS(Name) __attribute__((cleanup(release_struct), unused)) Name *
#define RETAIN(instance) ((__typeof__(instance))Py_XNewRef((PyObject *)(instance)))
#define FOR_EACH_AS(Name, item, items)                                                                                 \
    Py_ssize_t FOR_EACH_INDEX(__LINE__) = 0;                                                                           \
    for (Name * item; (item = AS(Name, item_at(items, FOR_EACH_INDEX(__LINE__)))) != NULL; FOR_EACH_INDEX(__LINE__)++)
// NOLINTEND(bugprone-macro-parentheses)

void *struct_new(const StructType *type) __attribute__((returns_nonnull));
void *struct_checked(PyObject *object, const StructType *type);
void release_struct(void *variable);

/* Replaces an object member with `value`, which is stolen. None makes it absent. Fails if `value` is NULL. */
int set_member(PyObject **member, PyObject *value);

/* Appends a struct, of which it takes its own reference, to a list that is made on first use. Fails for NULL. */
int add_struct(PyObject **list, const void *instance);

/* ---- Copying ---- */

/* A new struct that shares all of the objects of `instance`. */
void *struct_copy(const void *instance) __attribute__((returns_nonnull));

/* Gives `to` those members of `from`, a struct of its type, that `form` carries. They share the objects. */
void struct_assign(void *to, const void *from, Form form);

/* A new struct of the members that `form` carries, with each str and list cut to a limit, and with copies of the
 * structs within it. NULL on failure. */
void *struct_cut(const void *instance, Form form, Py_ssize_t most_characters, Py_ssize_t most_items);

/* ---- Plain data ---- */

/* A new reference to a NUMBER as Python has it. */
PyObject *number_or_none(long number);

/* A new dict of a struct, and a new list of dicts of a list of them; or NULL. */
PyObject *struct_to_data(const void *instance, Form form);
PyObject *structs_to_data(PyObject *instances, Form form);

/* The same for a form whose keys are not in the table's order. `order` names its first keys, with spaces between. */
PyObject *struct_to_ordered_data(const void *instance, Form form, const char *order);

/* Fills in the members that `form` carries from data that may come from anywhere. A value of the wrong type, or a
 * number past INT_MAX, leaves its member as it was. */
int struct_from_data(void *instance, PyObject *data, Form form);

/* ---- Secrets (secrets.h), in a struct and in those within it ---- */

void struct_learn_secrets(const void *instance);
int struct_mask_secrets(void *instance);
