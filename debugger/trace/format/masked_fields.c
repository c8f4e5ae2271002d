#include "debugger/trace/format/masked_fields.h"

static bool is_reference(uint8_t byte) {
    return byte == WORD_OWN_SOURCE || byte == WORD_SOURCE_OF || byte == WORD_SAME_START;
}

StringView mask_row_field(StringView field, Buffer *storage) {
    Buffer part = {0};
    bool is_masked = false;
    storage->length = 0;
    for (Bytes rest = {(const uint8_t *)field.start, (const uint8_t *)field.start + field.length};
         bytes_left(rest) > 0;) {
        const uint8_t *start = rest.at;
        while (rest.at < rest.end && !is_reference(*rest.at)) {
            rest.at++;
        }
        StringView plain = view_of_bytes((Bytes){start, rest.at}), masked = secrets_mask(plain, TEXT_IS_PROSE, &part);
        is_masked |= masked.start != plain.start;
        buffer_add_view(storage, masked);
        start = rest.at;
        if (rest.at < rest.end && *rest.at++ != WORD_OWN_SOURCE) {
            (void)take_number(&rest);
        }
        buffer_add_view(storage, view_of_bytes((Bytes){start, rest.at}));
    }
    free(part.bytes);
    return is_masked ? view_in(storage) : field;
}

/* An array's symbol may be an expression with a key in it, as in `weights['...']`. */
static StringView mask_symbol(StringView contents, Buffer *storage) {
    Bytes rest = {(const uint8_t *)contents.start, (const uint8_t *)contents.start + contents.length};
    StringView symbol = view_of_bytes(take_field(&rest));
    if (!view_has(symbol, "[")) {
        return contents;
    }
    Buffer part = {0};
    StringView masked = mask_row_field(symbol, &part);
    storage->length = 0;
    field_put_bytes(storage, masked.start, masked.length);
    buffer_add_view(storage, view_of_bytes(rest));
    bool is_masked = masked.start != symbol.start;
    free(part.bytes);
    return is_masked ? view_in(storage) : contents;
}

StringView mask_leaf(ValueKind kind, StringView contents, Buffer *storage) {
    switch (kind) {
    case VALUE_STRING:
    case VALUE_BYTES:
        return secrets_mask(contents, TEXT_IS_VALUE, storage);
    case VALUE_TEXT:
        return secrets_mask(contents, TEXT_IS_PROSE, storage);
    case VALUE_ARRAY:
    case VALUE_SYMBOLIC:
        return mask_symbol(contents, storage);
    default:
        return contents;
    }
}
