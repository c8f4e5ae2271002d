/* debugger/support/secrets/assignments.c: finds, in text, the values that are given to secret-like names.
 *
 *     password = 'x'      cfg['password'] == b'x'    "password": "x"     password: str = "x"
 *     PASSWORD=x          ?password=x&               --password x        getenv("PASSWORD", "x")
 *
 * A value without quotes may be code, as in `login(password=password)`, which is left alone. */
#include "debugger/support/secrets/parts.h"

enum { LONGEST_NAME = 100, LONGEST_ANNOTATION = 60, LONGEST_LITERAL = 64 << 10, SHORTEST_UNQUOTED = 6 };

typedef struct {
    size_t start, end;
    bool is_option, is_quoted;
} Name;

static size_t skip(StringView text, size_t position, const char *characters) {
    while (is_one_of(character_at(text, position), characters)) {
        position++;
    }
    return position;
}

static bool has_at(StringView text, size_t position, const char *prefix_text) {
    return position <= text.length && view_starts(view_from(text, position), prefix_text);
}

/* Finds the contents of the string literal at `position`. JSON within JSON has a backslash before each quote. A
 * literal that was cut short ends with its line. */
static bool find_literal(StringView text, size_t position, Stretch *contents) {
    size_t opening = skip(text, position, "bBrRuUfF");
    size_t escapes = skip(text, opening, "\\") - opening;
    char quote = character_at(text, opening + escapes);
    if (opening - position > 2 || !is_quote(quote)) {
        return false;
    }
    bool is_triple = character_at(text, opening + 1) == quote && character_at(text, opening + 2) == quote;
    StringView closer = view_between(text, opening, opening + (is_triple ? 3 : escapes + 1));
    size_t start = opening + closer.length, end = start;
    while (end < text.length && end - start < LONGEST_LITERAL && (is_triple || text.start[end] != '\n') &&
           !(end + closer.length <= text.length && view_same(view_between(text, end, end + closer.length), closer))) {
        end += text.start[end] == '\\' && end + 1 < text.length ? 2 : 1;
    }
    *contents = (Stretch){start, end};
    StringView prefix = view_between(text, position, opening);
    return !(view_has(prefix, "f") && view_has(view_between(text, start, end), "{"));
}

static size_t end_of_unquoted(StringView text, size_t position) {
    while (position < text.length && (uint8_t)text.start[position] > ' ' &&
           !is_one_of(text.start[position], "'\"`,;&()[]<>\\")) {
        position++;
    }
    return position;
}

/* Whether an unquoted word after a name is its value, and not code. `separator` is ' ' after an option. */
static bool is_value_and_not_code(Scan *scan, Name name, char separator, Stretch value) {
    StringView text = scan->text, word = view_between(text, value.start, value.end);
    if (is_one_of(character_at(text, value.end), "([<") || view_starts(word, "$") ||
        (scan->kind == TEXT_IS_SOURCE && !scan_is_quoted(scan, name.start))) {
        return false;
    }
    if (separator == ' ') {
        return !view_starts(word, "-") && (word.length >= SHORTEST_UNQUOTED || !is_plain_word(word));
    }
    bool is_tight = separator == '=' && value.start == name.end + 1;
    bool is_argument = is_one_of(character_at(text, value.end), ",)") && !name.is_option;
    return (is_tight && !is_argument) || (has_digit(word) && word.length >= SHORTEST_UNQUOTED) ||
           (separator == ':' && scan->kind == TEXT_IS_PROSE && word.length >= SHORTEST_UNQUOTED &&
            is_one_of(character_at(text, value.end), "\r\n") && !Py_ISUPPER(word.start[0]));
}

/* The place after the `=` of "name: annotation = ", or `position` if there is no such thing. */
static size_t skip_annotation(StringView text, size_t position) {
    size_t end = position;
    while (end - position < LONGEST_ANNOTATION &&
           (is_name_character(character_at(text, end)) || is_one_of(character_at(text, end), " .[]|"))) {
        end++;
    }
    return end > position && has_at(text, end - 1, " = ") ? end + 2 : position;
}

/* The place after the `default=` of an `add_argument()` whose first argument ends at `position`; or `position`. */
static size_t skip_to_default(StringView text, size_t position) {
    StringView rest = view_from(text, position);
    rest.length = Py_MIN(rest.length, (size_t)LONGEST_NAME);
    StringView value = view_after(view_before(rest, ")"), "default=");
    return value.start != NULL ? (size_t)(value.start - text.start) : position;
}

/* Gives the separator that follows a name, or NUL, and where the value starts. */
static char find_separator(StringView text, Name name, size_t *value) {
    size_t position = skip(text, skip(text, name.end, name.is_quoted ? "\\'\"])" : ""), " ");
    char separator = character_at(text, position);
    if (separator == '=' || has_at(text, position, "!=") || has_at(text, position, ":=")) {
        *value = skip(text, position + (character_at(text, position + 1) == '=' ? 2 : 1), " ");
        return '=';
    }
    if (separator == ':') {
        *value = skip_annotation(text, skip(text, position + 1, " "));
        return ':';
    }
    if (separator == ',' && name.is_quoted) {
        *value = skip(text, position + 1, " ");
        *value = name.is_option ? skip_to_default(text, *value) : *value;
        return ',';
    }
    *value = position;
    return name.is_option && !name.is_quoted && position > name.end ? ' ' : '\0';
}

/* Whether a string after a name and a comma is that name's value. ("password", "secret", "token") lists names, where
 * getenv("PASSWORD", "x") and ["--password", "x"] give values. */
static bool is_value_after_comma(Name name, StringView word, StringView value) {
    if (name.is_option) {
        return !view_starts(value, "-");
    }
    if (is_secret_under(NAME_MAY_BE_TOKEN, value)) {
        return true;
    }
    return is_in_capitals(word) && !is_in_capitals(value) && secrecy_of_name(value, true) == NAME_IS_ORDINARY;
}

/* Adds the value assigned to `name` to the scan, if it is a secret. Returns the position at which to go on. */
static size_t take_assignment(Scan *scan, Name name) {
    StringView text = scan->text, word = view_between(text, name.start, name.end);
    Stretch value;
    char separator = find_separator(text, name, &value.start);
    if (separator == '\0' || secrecy_of_name(word, true) == NAME_IS_ORDINARY) {
        return name.end;
    }
    /* In `print("Password:", x, "!")`, the quote after the separator closes a string. */
    bool may_close = !name.is_quoted && scan->kind != TEXT_IS_VALUE && scan_is_quoted(scan, name.start) &&
                     !scan->is_triple && character_at(text, value.start) == scan->opener;
    bool is_literal = !may_close && find_literal(text, value.start, &value);
    if (!is_literal) {
        value.end = end_of_unquoted(text, value.start);
    }
    StringView contents = view_between(text, value.start, value.end);
    if (is_its_own_name(word, contents)) {
        return name.end;
    }
    bool is_setting = name.is_option || (is_in_capitals(word) && (!is_literal || name.is_quoted));
    if (!is_secret_under(secrecy_of_name(word, is_setting), contents) ||
        (separator == ',' && !(is_literal && is_value_after_comma(name, word, contents))) ||
        (!is_literal && !is_value_and_not_code(scan, name, separator, value))) {
        return name.end;
    }
    /* The value is masked here, but not always remembered: a bare word may be prose, as in "pass --token instead", and
     * a word such as "password" is often the name of a field. */
    if ((is_literal || !is_plain_word(contents)) && !is_made_of_telling_words(contents)) {
        remember_secret(contents);
    }
    scan_add(scan, value.start, value.end);
    return value.end;
}

/* Where the names that are joined to the word at `word` start, but no earlier than `earliest`. */
static size_t start_of_names(StringView text, size_t earliest, size_t word) {
    while (word > earliest && (is_name_character(text.start[word - 1]) || is_one_of(text.start[word - 1], "-."))) {
        word--;
    }
    return word;
}

void find_assignments(Scan *scan) {
    StringView text = scan->text;
    for (size_t position = 0, sifted = 0; position < text.length;) {
        if (position >= sifted) {
            size_t word = next_telling_word(text, position);
            position = start_of_names(text, position, word);
            sifted = word + 1;
        }
        if (!is_name_character(text.start[position])) {
            position++;
            continue;
        }
        Name name = {position, position};
        name.is_option = character_at(text, position - 1) == '-' && character_at(text, position - 2) == '-';
        while (is_name_character(character_at(text, name.end)) ||
               (is_one_of(character_at(text, name.end), name.is_option ? "-." : "-") &&
                Py_ISALPHA(character_at(text, name.end + 1)))) {
            name.end++;
        }
        size_t after = skip(text, name.end, "\\");
        name.is_quoted = is_quote(character_at(text, after)) &&
                         is_one_of(character_at(text, position - (name.is_option ? 3 : 1)), "'\".");
        position = name.end - name.start <= LONGEST_NAME ? take_assignment(scan, name) : name.end;
    }
}
