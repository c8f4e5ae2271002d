/* translator/graph/rebuild.h: the functions with which a replay makes objects again. None runs a class's own code. */
#pragma once

#include "vm/python.h"

typedef enum {
    REBUILD_EMPTY,     /* (class): an instance with nothing in it. */
    REBUILD_FILL,      /* (container, items): the items are as ACCESS_CONTENTS gives them. */
    REBUILD_CONTAINER, /* (class, items): both at once, and the only way to a tuple's subclass. */
    REBUILD_NAMESPACE, /* (instance, dict) */
    REBUILD_FIELD,     /* (descriptor, instance, value) */
    REBUILD_BINDING,   /* (descriptor, instance): a bound builtin method. */
    REBUILD_SKIPPING,  /* (iterable, count): an iterator that has given so many items. */
    REBUILD_NUMBER,    /* (float or complex): a new object with the same bits. */
    REBUILD_COUNT,
} Rebuilder;

extern PyObject *rebuilders[REBUILD_COUNT];

int rebuilders_initialize(void);
