/* debugger/support/secrets/mask.c: runs the finders over a text, and puts masks in place of what they found. */
#include "debugger/support/memory.h"
#include "debugger/support/secrets/parts.h"
#include "vm/table.h"

static struct {
    WordTable numbers; /* The hash of a masked text -> its number. */
    uintptr_t last_number;
} masks;

void scan_add(Scan *scan, size_t start, size_t end) {
    if (scan->count == scan->capacity) {
        scan->capacity = 2 * scan->capacity + 8;
        scan->found = reallocate(scan->found, scan->capacity, sizeof *scan->found);
    }
    scan->found[scan->count++] = (Stretch){start, end};
}

/* Reads one character, escape or triple quote. Only a triple quote stays open past the end of a line. */
static void follow_quotes(Scan *scan) {
    char character = scan->text.start[scan->position++];
    bool is_tripled = is_quote(character) && character_at(scan->text, scan->position) == character &&
                      character_at(scan->text, scan->position + 1) == character;
    if (character == '\n') {
        scan->opener = scan->is_triple ? scan->opener : '\0';
    } else if (scan->opener == '\0') {
        bool is_apostrophe = scan->kind == TEXT_IS_PROSE && character == '\'' &&
                             Py_ISALPHA(character_at(scan->text, scan->position - 2)) &&
                             Py_ISALPHA(character_at(scan->text, scan->position - 3));
        if ((is_quote(character) && !is_apostrophe) || (character == '#' && scan->kind == TEXT_IS_SOURCE)) {
            scan->opener = character;
            scan->is_triple = is_tripled;
            scan->position += is_tripled ? 2 : 0;
        }
    } else if (character == '\\' && scan->opener != '#') {
        scan->position++;
    } else if (is_quote(character) && character == scan->opener && (is_tripled || !scan->is_triple)) {
        scan->position += scan->is_triple ? 2 : 0;
        scan->opener = '\0';
        scan->is_triple = false;
    }
}

bool scan_is_quoted(Scan *scan, size_t position) {
    if (scan->kind == TEXT_IS_VALUE) {
        return true;
    }
    if (position + 2 < scan->position) {
        scan->position = 0;
        scan->opener = '\0';
        scan->is_triple = false;
    }
    while (scan->position < position) {
        follow_quotes(scan);
    }
    return scan->opener != '\0';
}

/* ---- Masks ---- */

/* The length of the mask that `text` starts with, or 0. `number` gets the mask's number, or -1 if it has none. */
static size_t mask_length(StringView text, int *number) {
    StringView rest = text;
    if (!view_take(&rest, MASK_OPENING)) {
        return 0;
    }
    *number = view_take(&rest, " ") ? view_take_number(&rest) : -1;
    while (view_take(&rest, "_")) {
    }
    return view_take(&rest, ">") ? text.length - rest.length : 0;
}

/* The next mask at or after `position`, which is empty at the end of the text if there is none. */
static Stretch next_mask(StringView text, size_t position, int *number) {
    for (const char *found;
         position < text.length && (found = memchr(text.start + position, '<', text.length - position));) {
        position = (size_t)(found - text.start);
        size_t length = mask_length(view_from(text, position), number);
        if (length > 0) {
            return (Stretch){position, position + length};
        }
        position++;
    }
    return (Stretch){text.length, text.length};
}

/* The highest number of a mask in the text, or -1. */
static int highest_number(StringView text) {
    int highest = -1, number = -1;
    for (Stretch mask = {0}; (mask = next_mask(text, mask.end, &number)).start < text.length;) {
        highest = Py_MAX(highest, number);
    }
    return highest;
}

static void add_numbered_mask(Buffer *masked, StringView secret) {
    uint64_t hash = table_mix(0, secret.length);
    for (size_t index = 0; index < secret.length; index++) {
        hash = table_mix(hash, (uint8_t)secret.start[index]);
    }
    uintptr_t number = table_get(&masks.numbers, hash);
    if (number == 0) {
        (void)table_put(&masks.numbers, hash, number = ++masks.last_number);
    }
    buffer_format(masked, MASK_OPENING " %lu>", (unsigned long)number);
}

/* Each line of the secret becomes `<secret___>`, or stars if it is too short for that. */
static void add_mask_of_same_length(Buffer *masked, StringView secret) {
    for (size_t start = 0, end; start < secret.length; start = end + 1) {
        for (end = start; end < secret.length && !is_one_of(secret.start[end], "\r\n"); end++) {
        }
        bool has_room = end - start > strlen(MASK_OPENING);
        buffer_add(masked, has_room ? MASK_OPENING : "");
        for (size_t index = start + (has_room ? strlen(MASK_OPENING) : 0); index < end; index++) {
            buffer_add(masked, !has_room ? "*" : index + 1 < end ? "_" : ">");
        }
        buffer_append(masked, secret.start + end, end < secret.length);
    }
}

static int compare_stretches(const void *left, const void *right) {
    const Stretch *first = left, *second = right;
    return (first->start > second->start) - (first->start < second->start);
}

static void write_masked(Scan *scan, Buffer *masked) {
    qsort(scan->found, scan->count, sizeof *scan->found, compare_stretches);
    size_t done = 0;
    int number;
    Stretch earlier = next_mask(scan->text, 0, &number); /* A mask that the text has already. */
    for (size_t index = 0; index < scan->count;) {
        Stretch secret = scan->found[index++];
        for (; index < scan->count && scan->found[index].start < secret.end; index++) {
            secret.end = Py_MAX(secret.end, scan->found[index].end);
        }
        while (earlier.end <= secret.start) {
            earlier = next_mask(scan->text, earlier.end, &number);
        }
        /* The match is within that mask, as when the password is "secret". */
        if (earlier.start <= secret.start && secret.end <= earlier.end) {
            continue;
        }
        buffer_add_view(masked, view_between(scan->text, done, secret.start));
        StringView hidden = view_between(scan->text, secret.start, secret.end);
        if (scan->kind == TEXT_IS_SOURCE) {
            add_mask_of_same_length(masked, hidden);
        } else {
            add_numbered_mask(masked, hidden);
        }
        done = secret.end;
    }
    buffer_add_view(masked, view_from(scan->text, done));
}

/* Finds and learns the secrets that `text` itself gives away. The caller frees `found`. Masks that another process
 * wrote keep their numbers, so ours start above those. */
static Scan scan_and_learn(StringView text, TextKind kind) {
    Scan scan = {text, kind};
    masks.last_number = Py_MAX(masks.last_number, (uintptr_t)Py_MAX(highest_number(text), 0));
    find_assignments(&scan);
    find_shapes(&scan);
    return scan;
}

void secrets_learn_text(StringView text, TextKind kind) {
    free(scan_and_learn(text, kind).found);
}

StringView secrets_mask(StringView text, TextKind kind, Buffer *storage) {
    if (text.length == 0) {
        return text;
    }
    learn_from_process();
    Scan scan = scan_and_learn(text, kind);
    find_known(&scan);
    if (scan.count == 0) {
        return text;
    }
    storage->length = 0;
    write_masked(&scan, storage);
    free(scan.found);
    return view_same(view_in(storage), text) ? text : view_in(storage);
}

PyObject *secrets_mask_statement(StringView line) {
    Buffer storage = {0}, statement = {0};
    StringView masked = secrets_mask(line, TEXT_IS_SOURCE, &storage);
    int number;
    for (size_t done = 0; done < masked.length;) {
        Stretch mask = next_mask(masked, done, &number);
        buffer_add_view(&statement, view_between(masked, done, mask.start));
        buffer_add(&statement, mask.start < mask.end ? MASK_OPENING ">" : "");
        done = mask.end;
    }
    PyObject *string = string_of_masked(view_in(&statement));
    free(storage.bytes);
    free(statement.bytes);
    return string;
}
