/* debugger/trace/format/masked_fields.h: masks the texts of a stream that are more than plain text. Each function gives
 * its text or a masked one, as secrets_mask() does. */
#pragma once

#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/trace/format/format.h"

static inline StringView view_of_bytes(Bytes bytes) {
    return (StringView){(const char *)bytes.at, bytes_left(bytes)};
}

/* Masks a row's field or a symbol, and keeps its references to the sources of guards intact. */
StringView mask_row_field(StringView field, Buffer *storage);

/* Masks the bytes of a value snapshot that has no items. */
StringView mask_leaf(ValueKind kind, StringView contents, Buffer *storage);
