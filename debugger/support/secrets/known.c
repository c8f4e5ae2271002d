/* debugger/support/secrets/known.c: remembers secrets, and finds them, or fragments of them, in other text.
 *
 * Only hashes are kept: one of each whole secret, and one of each of its windows of 8 bytes, with letter case ignored.
 * A search slides a window over the text, so its time is in proportion to the text, however many secrets there are.
 *
 * A password may be an ordinary word, and a secret may contain one. To keep code readable, the less distinctive a match
 * is, the more its place must suggest a value; is_telling() decides. */
#include "debugger/support/secrets/parts.h"

#include "vm/table.h"

enum {
    WINDOW = 8,
    SHORTEST_WITHIN_TEXT = 4, /* A shorter secret is found only as a whole string. */
    SHORTEST_WITHIN_WORD = 6,
    SHORTEST_PLAIN_FRAGMENT = 12,
    SHORTEST_CERTAIN = 16,
    MOST_WINDOWS = 16 << 10, /* Of one secret. */
};

static struct {
    WordTable wholes, windows;
    WordTable openings;          /* The first window of each secret. */
    uint32_t short_lengths[256]; /* By first character: a bit for each length under SHORTEST_CERTAIN. */
} known;

static uint64_t hash_ignoring_case(StringView text) {
    uint64_t hash = 0;
    for (size_t index = 0; index < text.length; index++) {
        hash = (hash ^ (uint8_t)Py_TOLOWER(text.start[index])) * 0x100000001B3U + 1;
    }
    return table_mix(hash, text.length);
}

static uint64_t slide(uint64_t window, char next) {
    return window << 8 | (uint8_t)Py_TOLOWER(next);
}

size_t secrets_count(void) {
    return known.wholes.count;
}

void remember_secret(StringView secret) {
    uint64_t hash = hash_ignoring_case(secret), window = 0;
    if (secret.length == 0 || table_get(&known.wholes, hash) != 0 || view_has(secret, MASK_OPENING)) {
        return;
    }
    bool is_kept = table_put(&known.wholes, hash, true);
    if (secret.length < SHORTEST_CERTAIN) {
        known.short_lengths[(uint8_t)Py_TOLOWER(secret.start[0])] |= 1U << secret.length;
    }
    for (size_t index = 0; index < Py_MIN(secret.length, (size_t)MOST_WINDOWS); index++) {
        window = slide(window, secret.start[index]);
        is_kept &= index + 1 < WINDOW || table_put(&known.windows, table_mix(window, 0), true);
    }
    is_kept &= secret.length < WINDOW ||
               table_put(&known.openings, hash_ignoring_case((StringView){secret.start, WINDOW}), true);
    if (!is_kept) { /* Going on would write the secret. */
        Py_FatalError("sotdb: out of memory");
    }
}

static bool is_whole_secret(StringView text) {
    return table_get(&known.wholes, hash_ignoring_case(text)) != 0;
}

/* Whether the match is all of a value, or all that is within a pair of quotes. */
static bool is_whole_string(const Scan *scan, size_t start, size_t end) {
    char before = character_at(scan->text, start - 1);
    return (scan->kind == TEXT_IS_VALUE && end - start == scan->text.length) ||
           (is_quote(before) && character_at(scan->text, end) == before);
}

/* Whether a fragment starts a secret. People show the start of a key to say which key they mean, but the start of a
 * phrase or a URL tells nothing. */
static bool is_opening(StringView fragment) {
    return table_get(&known.openings, hash_ignoring_case((StringView){fragment.start, WINDOW})) != 0 &&
           !is_plain_word(fragment) && !reads_as_code(fragment) && !view_has(fragment, " ") && !view_has(fragment, "/");
}

/* Whether a match is likelier to be the secret, or part of it, than a coincidence. `is_whole` says that all of it
 * matched. */
static bool is_telling(Scan *scan, size_t start, size_t end, bool is_whole) {
    StringView match = view_between(scan->text, start, end);
    if (!is_whole && is_made_of_telling_words(match)) {
        return false;
    }
    if (match.length >= SHORTEST_CERTAIN && (!reads_as_code(match) || (is_whole && scan->kind != TEXT_IS_SOURCE))) {
        return true;
    }
    if (!is_whole) {
        return has_digit(match) ||
               ((match.length >= SHORTEST_PLAIN_FRAGMENT || is_opening(match)) && scan_is_quoted(scan, start));
    }
    char before = character_at(scan->text, start - 1), after = character_at(scan->text, end);
    bool is_a_word = !Py_ISALNUM(before) && !Py_ISALNUM(after);
    if (match.length >= SHORTEST_WITHIN_WORD) {
        bool may_be_code =
            scan->kind == TEXT_IS_SOURCE || !is_a_word || is_one_of(before, "._") || is_one_of(after, "_=(");
        return !is_plain_word(match) || !may_be_code || scan_is_quoted(scan, start);
    }
    return is_whole_string(scan, start, end) ||
           (match.length >= SHORTEST_WITHIN_TEXT && is_a_word && scan_is_quoted(scan, start));
}

static void find_short_secrets(Scan *scan) {
    for (size_t start = 0; start < scan->text.length; start++) {
        uint32_t lengths = known.short_lengths[(uint8_t)Py_TOLOWER(scan->text.start[start])];
        for (; lengths != 0; lengths &= lengths - 1) {
            size_t end = start + (size_t)__builtin_ctz(lengths);
            if (end <= scan->text.length && is_whole_secret(view_between(scan->text, start, end)) &&
                is_telling(scan, start, end, true)) {
                scan_add(scan, start, end);
            }
        }
    }
}

static bool continues_a_secret(char character) {
    return Py_ISALNUM(character) || character == '-';
}

/* Adds a run to the scan, and returns where it ends. What surrounds a fragment may be the rest of a secret that is not
 * known yet, so the mask covers the whole word. */
static size_t add_run(Scan *scan, size_t start, size_t end) {
    bool is_whole = is_whole_secret(view_between(scan->text, start, end));
    if (!is_telling(scan, start, end, is_whole)) {
        return end;
    }
    while (!is_whole && is_one_of(scan->text.start[start], "'\"") && start + 1 < end) {
        start++;
    }
    while (!is_whole && is_one_of(scan->text.start[end - 1], "'\"") && start + 1 < end) {
        end--;
    }
    while (!is_whole && continues_a_secret(character_at(scan->text, start - 1))) {
        start--;
    }
    while (!is_whole && continues_a_secret(character_at(scan->text, end))) {
        end++;
    }
    scan_add(scan, start, end);
    return end;
}

/* Finds the *runs*: stretches in which every window is one of a secret's. */
static void find_runs(Scan *scan) {
    uint64_t window = 0;
    size_t start = 0, end = 0, covered = 0;
    for (size_t index = 0; index <= scan->text.length; index++) {
        window = slide(window, character_at(scan->text, index));
        if (index + 1 >= WINDOW && index < scan->text.length && table_get(&known.windows, table_mix(window, 0)) != 0) {
            start = end == index ? start : index + 1 - WINDOW;
            end = index + 1;
        } else if (end == index && end > covered) {
            covered = add_run(scan, start, end);
        }
    }
}

void find_known(Scan *scan) {
    if (known.wholes.count > 0) {
        find_short_secrets(scan);
        find_runs(scan);
    }
}
