/* debugger/support/secrets/sieve.c: skips the text in which none of a few words can begin, which is most of a log. */
#include "debugger/support/secrets/parts.h"

enum { SIFTED_LENGTH = 3, STRIDE = 8 };

/* A hash of the first three of the four characters at `start`, with letter case ignored. */
static inline uint16_t slot_of(const char *start) {
    static const char kept_bits[sizeof(uint32_t)] = "\xDF\xDF\xDF";
    uint32_t characters, kept;
    memcpy(&characters, start, sizeof characters);
    memcpy(&kept, kept_bits, sizeof kept);
    return (uint16_t)((characters & kept) * 0x9E3779B1U >> 16);
}

void sieve_add(Sieve *sieve, StringView word) {
    for (int any = 0; any <= UINT8_MAX; any++) {
        char start[sizeof(uint32_t)] = {0, 0, (char)any};
        memcpy(start, word.start, Py_MIN(word.length, (size_t)SIFTED_LENGTH));
        sieve->may_begin[slot_of(start)] = true;
    }
    sieve->is_filled = true;
}

size_t sieve_next(const Sieve *sieve, StringView text, size_t position) {
    for (; position + STRIDE + SIFTED_LENGTH <= text.length; position += STRIDE) {
        bool may_begin = false;
#pragma GCC unroll 8
        for (size_t index = 0; index < STRIDE; index++) {
            may_begin |= sieve->may_begin[slot_of(text.start + position + index)];
        }
        if (may_begin) {
            break;
        }
    }
    while (position + SIFTED_LENGTH < text.length && !sieve->may_begin[slot_of(text.start + position)]) {
        position++;
    }
    return position;
}
