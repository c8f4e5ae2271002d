#include "debugger/trace/format/format.h"

enum { LONGEST_TEXT = 1 << 16 };

uint64_t hash_of_bytes(const void *bytes, size_t length) {
    const uint8_t *at = bytes;
    uint64_t hash = stir(1, (uint64_t)length << 8), last = 0;
    for (; length >= 8; at += 8, length -= 8) {
        hash = stir(hash, load_word(at));
    }
    while (length > 0) {
        last = last << 8 | at[--length];
    }
    return stir(stir(hash, last), 0);
}

void field_put_number(Buffer *fields, uint64_t number) {
    uint8_t bytes[LONGEST_NUMBER];
    buffer_append(fields, (char *)bytes, put_number(bytes, number) - bytes);
}

void field_put_bytes(Buffer *fields, const void *bytes, size_t length) {
    field_put_number(fields, bytes == NULL ? 0 : length + 1);
    if (bytes != NULL) {
        buffer_append(fields, bytes, length);
    }
}

void field_put_text(Buffer *fields, const char *text) {
    field_put_bytes(fields, text, text == NULL ? 0 : strnlen(text, LONGEST_TEXT));
}

void field_put_string(Buffer *fields, PyObject *string) {
    if (string == NULL || !PyUnicode_Check(string)) {
        field_put_text(fields, NULL);
    } else if (PyUnicode_IS_ASCII(string)) {
        field_put_bytes(fields, PyUnicode_DATA(string), Py_MIN(PyUnicode_GET_LENGTH(string), LONGEST_TEXT));
    } else {
        field_put_text(fields, bytes_of(string));
    }
}

static void give_up(Bytes *bytes) {
    bytes->failed = true;
    bytes->at = bytes->end;
}

uint64_t take_long_number(Bytes *bytes) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && bytes->at < bytes->end; shift += 7) {
        uint8_t byte = *bytes->at++;
        number |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) {
            return number;
        }
    }
    give_up(bytes);
    return 0;
}

int take_optional(Bytes *bytes) {
    uint64_t number = take_number(bytes);
    return (int)Py_MIN(number, INT_MAX / 2) - 1;
}

Bytes take_bytes(Bytes *bytes, uint64_t length) {
    if (length > bytes_left(*bytes)) {
        give_up(bytes);
        return (Bytes){bytes->end, bytes->end, true};
    }
    Bytes taken = {bytes->at, length > 0 ? bytes->at + length : bytes->at};
    bytes->at = taken.end;
    return taken;
}

Bytes take_field(Bytes *bytes) {
    uint64_t length = take_number(bytes);
    return length == 0 ? (Bytes){0} : take_bytes(bytes, length - 1);
}

PyObject *string_of_bytes(Bytes bytes) {
    return bytes.at == NULL ? Py_NewRef(Py_None)
                            : PyUnicode_DecodeUTF8((const char *)bytes.at, bytes.end - bytes.at, "surrogateescape");
}

PyObject *take_string(Bytes *bytes) {
    return string_of_bytes(take_field(bytes));
}

bool take_entry(Bytes *bytes, DetailEntry *entry) {
#define AS_NUMBER_COUNT(id, numbers) [ENTRY_##id] = (numbers),
    static const uint8_t counts[] = {FIXED_ENTRIES(AS_NUMBER_COUNT)};
    if (bytes->at >= bytes->end) {
        return false;
    }
    uint8_t tag = *bytes->at++;
    bool is_run = tag >= ENTRY_RUN && tag < ENTRY_VALUE;
    entry->tag = is_run ? ENTRY_RUN : Py_MIN(tag, ENTRY_STEP);
    entry->steps = is_run ? tag & LONGEST_RUN : tag >= ENTRY_STEP;
    entry->pops = tag >> 4 & MOST_STEP_POPS;
    entry->count = tag >= ENTRY_STEP ? tag & MOST_STEP_PUSHES : tag < ENTRY_FIXED_COUNT ? counts[tag] : 0;
    for (int index = 0; index < entry->count; index++) {
        entry->numbers[index] = take_number(bytes);
    }
    if (tag >= ENTRY_VALUE && tag < ENTRY_STEP) {
        entry->body = take_bytes(bytes, take_number(bytes));
    } else if (tag == ENTRY_NONE || (tag >= ENTRY_FIXED_COUNT && tag < ENTRY_RUN)) {
        give_up(bytes);
    }
    return !bytes->failed;
}
