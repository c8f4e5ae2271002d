/* vm/vector.h: the type of an array that grows. Each user grows it with its own allocator. */
#pragma once

#include <stdint.h>

#define VECTOR(type)                                                                                                   \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        uint32_t count, capacity;                                                                                      \
    }
