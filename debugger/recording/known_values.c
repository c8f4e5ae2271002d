#include "debugger/recording/known_values.h"

KnownValue known_values[1 << KNOWN_VALUE_BITS] = {{NULL, REFERENCE_UNBOUND, {REFERENCE_UNBOUND}, 1}};

/* The places in use, so that forgetting costs no more than noting did. */
static uint16_t taken[COUNT_OF(known_values)];
static uint32_t taken_count;

Reference known_value_note(PyObject *object, Reference reference) {
    KnownValue *known = known_place_of(object);
    if (known == known_place_of(NULL) || reference >> 7 * LONGEST_KNOWN_REFERENCE != 0) {
        return reference;
    }
    if (known->object == NULL) {
        taken[taken_count++] = (uint16_t)(known - known_values);
    }
    uint8_t bytes[LONGEST_NUMBER] = {0};
    *known = (KnownValue){object, (uint32_t)reference, .length = (uint8_t)(put_number(bytes, reference) - bytes)};
    memcpy(known->bytes, bytes, sizeof known->bytes);
    return reference;
}

void known_values_forget(void) {
    while (taken_count > 0) {
        known_values[taken[--taken_count]].object = NULL;
    }
}
