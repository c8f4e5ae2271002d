/* debugger/dap/members.h: checking a request's arguments against a table, so that its handler can simply read them.
 * Members that a table does not list are ignored, as the protocol asks, and null counts as missing. */
#pragma once

#include "debugger/support/text.h"

typedef enum {
    MEMBER_NUMBER, /* A whole number of 32 bits. */
    MEMBER_COUNT,  /* A MEMBER_NUMBER that is not negative. */
    MEMBER_TEXT,   /* With no NUL. */
    MEMBER_FLAG,
    MEMBER_TEXTS,    /* A list of strings, or one string. */
    MEMBER_SETTINGS, /* An object whose values are strings or null. */
    MEMBER_OBJECT,
    MEMBER_OBJECTS,
} MemberType;

/* A table ends with a NULL name. */
typedef struct Member {
    const char *name;
    MemberType type;
    bool required;
    const struct Member *members; /* Of an object, or of each in a list. */
} Member;

#define MEMBERS(...) ((const Member[]){__VA_ARGS__, {NULL}})

/* `object` and `members` may be NULL. Returns -1 with an error set that names the member. */
int members_check(PyObject *object, const Member *members);

/* A text member as temporary text; NULL if it is missing or empty. */
const char *member_text(PyObject *object, const char *name);

long member_number(PyObject *object, const char *name, long fallback);
