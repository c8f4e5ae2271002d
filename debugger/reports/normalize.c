#include "debugger/reports/normalize.h"

enum { SHORTEST_ID = 7, REASON_LIMIT = 120, PADDLE_HASH_LENGTH = 5 };

/* Names that compilers and launchers number: s0, buf12, tmp3. */
static const char *const numbered_names[] = {"s",    "u",    "arg", "buf",  "tmp",    "var",     "zf",
                                             "rank", "node", "gpu", "host", "worker", "___stack"};

static bool is_word_character(char character) {
    return Py_ISALNUM(character) || character == '_';
}

static bool is_id(StringView word) {
    size_t digits = 0, hexadecimal = 0;
    for (size_t index = 0; index < word.length; index++) {
        digits += Py_ISDIGIT(word.start[index]) != 0;
        hexadecimal += Py_ISXDIGIT(word.start[index]) != 0;
    }
    return (hexadecimal == word.length && word.length >= SHORTEST_ID && digits > 0) ||
           (view_starts(word, "tmp") && word.length >= SHORTEST_ID + 2);
}

static bool is_numbered_name(StringView word) {
    for (size_t index = 0; index < COUNT_OF(numbered_names); index++) {
        StringView rest = word;
        if (view_take(&rest, numbered_names[index]) && view_take_number(&rest) >= 0 && rest.length == 0) {
            return true;
        }
    }
    return false;
}

/* Each part between underscores is judged alone, so `add_12` loses its number and `float32` keeps it. */
static void add_word(Buffer *into, StringView word) {
    if (is_numbered_name(word) || is_id(word)) {
        buffer_add(into, "#");
        return;
    }
    while (word.length > 0) {
        StringView part = view_before(word, "_");
        bool varies = part.length > 0 && (Py_ISDIGIT(part.start[0]) || is_id(part) || is_numbered_name(part));
        buffer_add_view(into, varies ? view_of("#") : part);
        word = view_from(word, part.length);
        buffer_add(into, view_take(&word, "_") ? "_" : "");
    }
}

static bool starts_with_uuid(StringView text) {
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    for (size_t index = 0; shape[index] != '\0'; index++) {
        if (index >= text.length ||
            (shape[index] == '-' ? text.start[index] != '-' : !Py_ISXDIGIT(text.start[index]))) {
            return false;
        }
    }
    return true;
}

/* The length of the folders of an absolute path. */
static size_t folders_length(StringView text) {
    size_t length = 0;
    for (size_t index = 0; index < text.length && strchr(" \t\n'\"`,:;()[]", text.start[index]) == NULL; index++) {
        length = text.start[index] == '/' ? index + 1 : length;
    }
    return length;
}

void normalize_text(Buffer *into, StringView message) {
    bool after_word = false;
    buffer_add(into, "");
    while (message.length > 0) {
        size_t length = 0;
        while (length < message.length && is_word_character(message.start[length])) {
            length++;
        }
        bool is_word = length > 0;
        if (starts_with_uuid(message)) {
            length = sizeof "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx" - 1;
            buffer_add(into, "#");
        } else if (is_word) {
            add_word(into, (StringView){message.start, length});
        } else if (message.start[0] == '/' && !after_word) {
            length = folders_length(message);
        } else {
            buffer_append(into, message.start, length = 1);
        }
        if (view_ends(view_in(into), "#.#")) { /* A fraction, a version or a network address is one number. */
            into->bytes[into->length -= 2] = '\0';
        }
        after_word = is_word;
        message = view_from(message, length);
    }
}

StringView function_original(StringView name) {
    StringView parts[PARTS_LIMIT];
    for (int depth = 0; depth < 8 && view_match(name, "torch_dynamo_resume_in_*_at_%", parts); depth++) {
        name = parts[0];
    }
    if (view_starts(name, "$resume_") || view_starts(name, "#")) {
        name = view_has(name, "@") ? view_after_last(name, "@") : view_from(name, 1);
        name.length -= view_after_last(name, "_").length == PADDLE_HASH_LENGTH ? PADDLE_HASH_LENGTH + 1 : 0;
    }
    return name;
}

StringView path_within_installation(StringView path) {
    StringView parts[PARTS_LIMIT];
    if (view_has(path, "site-packages/") || view_has(path, "dist-packages/")) {
        return view_after_last(path, "-packages/");
    }
    return view_match(path, "*/python3.%/*", parts) ? parts[2] : view_starts(path, "<frozen ") ? path : (StringView){0};
}

StringView statement_bare(StringView line) {
    char quote = 0;
    for (size_t index = 0; index < line.length; index++) {
        char character = line.start[index];
        if (quote != 0) {
            index += character == '\\';
            quote = character == quote ? 0 : quote;
        } else if (character == '#') {
            line.length = index;
        } else if (character == '"' || character == '\'') {
            quote = character;
        }
    }
    return view_trim(line);
}

const char *reason_from(StringView words) {
    char name[REASON_LIMIT + 2];
    size_t length = 0;
    for (size_t index = 0; index < words.length && length < REASON_LIMIT; index++) {
        char before = index > 0 ? words.start[index - 1] : ' ', character = words.start[index];
        char after = index + 1 < words.length ? words.start[index + 1] : ' ';
        if (!Py_ISALNUM(character)) {
            continue;
        }
        bool is_hump = Py_ISUPPER(character) && (Py_ISLOWER(before) || (Py_ISUPPER(before) && Py_ISLOWER(after)));
        if (length > 0 && (is_hump || !Py_ISALNUM(before))) {
            name[length++] = '_';
        }
        name[length++] = (char)Py_TOLOWER(character);
    }
    return length > 0 ? view_text((StringView){name, length}) : "unknown";
}
