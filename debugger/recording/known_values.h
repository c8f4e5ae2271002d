/* debugger/recording/known_values.h: the references of objects that need not be looked at when they turn up.
 *
 * Most values in a frame have been there before. One is noted here if it is sure to keep its address, and a reader has
 * it in full, until known_values_forget(). Each has the place that its address gives it, until another takes that. */
#pragma once

#include "debugger/recording/format.h"

#include <stddef.h>

enum { KNOWN_VALUE_BITS = 10, LONGEST_KNOWN_REFERENCE = 3 };

typedef struct {
    PyObject *object; /* Only compared. */
    uint32_t reference;
    uint8_t bytes[LONGEST_KNOWN_REFERENCE], length; /* The reference as put_number() writes it. */
} KnownValue;

extern KnownValue known_values[1 << KNOWN_VALUE_BITS];

/* Holds `object` if that is known. NULL always is. */
static inline Py_ALWAYS_INLINE KnownValue *known_place_of(const PyObject *object) {
    return &known_values[(uint64_t)(uintptr_t)object * 0x9E3779B97F4A7C15U >> (64 - KNOWN_VALUE_BITS)];
}

/* As put_number() of its reference. It may scribble on three bytes after the end. */
static inline Py_ALWAYS_INLINE uint8_t *put_known(uint8_t *at, const KnownValue *known) {
    memcpy(at, (const uint8_t *)known + offsetof(KnownValue, bytes), sizeof known->bytes + sizeof known->length);
    return at + known->length;
}

/* Returns the reference. */
Reference known_value_note(PyObject *object, Reference reference);

void known_values_forget(void);
