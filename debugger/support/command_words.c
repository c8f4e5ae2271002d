#include "debugger/support/command_words.h"

#include "debugger/support/errors.h"
#include "debugger/support/text.h"

const char *take_word(const char **cursor) {
    Buffer word = {0};
    const char *start = skip_spaces(*cursor), *next = start;
    /* A quote opens only at the start of a word, so that o'brien/model.py needs none. */
    char quote = 0;
    if (*next == '"' || *next == '\'') {
        quote = *next++;
    }
    for (; *next != '\0' && (quote != 0 || !Py_ISSPACE(*next)); next++) {
        if (*next == quote) {
            quote = 0;
            continue;
        }
        if (*next == '\\' && next[1] != '\0' && strchr(" \"'\\", next[1]) != NULL) {
            next++;
        }
        buffer_append(&word, next, 1);
    }
    const char *text = buffer_temporary(&word);
    if (quote != 0) {
        set_error("the quote is not closed in %s", text_cut(start, 80));
        return NULL;
    }
    *cursor = skip_spaces(next);
    return text;
}

bool take_keyword(const char **cursor, const char *keyword) {
    const char *start = skip_spaces(*cursor);
    size_t length = strlen(keyword);
    if (PyOS_strnicmp(start, keyword, (Py_ssize_t)length) != 0 || (start[length] && !Py_ISSPACE(start[length]))) {
        return false;
    }
    *cursor = skip_spaces(start + length);
    return true;
}

const char *text_quote(const char *text) {
    if (text[0] != '\0' && strpbrk(text, " \t\"'\\#") == NULL) {
        return text;
    }
    Buffer quoted = {0};
    buffer_add(&quoted, "\"");
    for (; *text != '\0'; text++) {
        buffer_format(&quoted, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    }
    buffer_add(&quoted, "\"");
    return buffer_temporary(&quoted);
}

bool text_is_digits(const char *text) {
    return text[0] != '\0' && text[strspn(text, "0123456789")] == '\0';
}

int parse_number(const char *text, const char *what, int minimum, int *number) {
    if (text == NULL) {
        return -1;
    }
    if (text[0] == '\0') {
        return fail("%s is missing", what);
    }
    long long value = text_is_digits(text) ? strtoll(text, NULL, 10) : -1;
    if (value > INT_MAX) {
        return fail("%s must be at most %d, not %s", what, INT_MAX, text_cut(text, 40));
    }
    if (value < minimum) {
        return fail("%s must be a whole number from %d up, not '%s'", what, minimum, text_cut(text, 40));
    }
    *number = (int)value;
    return 0;
}
