/* debugger/support/secrets/parts.h: what the files behind secrets.h share. */
#pragma once

#include "debugger/support/secrets.h"

#define MASK_OPENING "<secret"

static inline bool is_name_character(char character) {
    return Py_ISALNUM(character) || character == '_';
}

static inline bool is_quote(char character) {
    return character == '\'' || character == '"';
}

static inline bool is_one_of(char character, const char *characters) {
    return character != '\0' && strchr(characters, character) != NULL;
}

/* NUL outside the text. An index that has gone below 0 is outside too. */
static inline char character_at(StringView text, size_t index) {
    return index < text.length ? text.start[index] : '\0';
}

static inline StringView view_between(StringView text, size_t start, size_t end) {
    return (StringView){text.start + start, end - start};
}

/* ---- names.c ---- */

/* What a name says of the strings that it holds. */
typedef enum {
    NAME_IS_ORDINARY,
    NAME_MAY_BE_KEY,   /* As `key`: only a string that looks random is a secret. */
    NAME_MAY_BE_TOKEN, /* As `token`: also any string that could not be a word of a model's vocabulary. */
    NAME_IS_SECRET,
} Secrecy;

/* A *setting* is an environment variable or an option, where `token` never means a word of a vocabulary. */
Secrecy secrecy_of_name(StringView name, bool is_setting);

/* The first place from `position` on at which a word that keeps a name from being ordinary may begin. */
size_t next_telling_word(StringView text, size_t position);
bool is_secret_under(Secrecy secrecy, StringView value);

/* Whether `value` only stands for a value: "", "true", "3", "${TOKEN}", or a mask. */
bool is_placeholder(StringView value);

/* `API_KEY = "api_key"` hides nothing, and the word must stay readable. */
static inline bool is_its_own_name(StringView name, StringView value) {
    return name.length == value.length && strncasecmp(name.start, value.start, name.length) == 0;
}

/* Whether `text` is short words joined by dots or underscores, as in "layers.11.embed_tokens". */
bool reads_as_code(StringView text);

/* Whether `text` has only words from the table in names.c, as "refresh_token" has. */
bool is_made_of_telling_words(StringView text);

bool has_digit(StringView text);
bool is_in_capitals(StringView name);

/* Whether most environments have a variable of this name. */
bool is_usual_variable(StringView name);

/* Whether `text` has only letters and underscores, and so may well be a name in the code. */
bool is_plain_word(StringView text);

/* ---- One pass over a text (mask.c) ---- */

typedef struct {
    size_t start, end;
} Stretch;

typedef struct {
    StringView text;
    TextKind kind;
    Stretch *found; /* In no order, and they may overlap. */
    size_t count, capacity;
    /* How far scan_is_quoted() has read, and what is open there: a quote, '#' for a comment, or NUL. */
    size_t position;
    char opener;
    bool is_triple;
} Scan;

void scan_add(Scan *scan, size_t start, size_t end);

/* Whether a place is within a string or a comment. Asking for places in order takes linear time. */
bool scan_is_quoted(Scan *scan, size_t position);

/* Each finder adds what it finds to the scan. The first two also learn it. */
void find_assignments(Scan *scan); /* assignments.c */
void find_shapes(Scan *scan);      /* shapes.c */
void find_known(Scan *scan);       /* known.c */

/* ---- known.c ---- */

void remember_secret(StringView secret);

/* ---- objects.c ---- */

/* Learns the environment and the command line, if either has changed. */
void learn_from_process(void);

void learn_arguments(PyObject *words);

/* The bytes of a str, bytes or bytearray; absent for anything else. A str that is not ASCII leaves its encoding in
 * `*holder`, which the caller releases. */
StringView bytes_in(PyObject *value, PyObject **holder);

/* ---- data.c ---- */

PyObject *string_of_masked(StringView text);

/* ---- sieve.c ---- */

/* The first three characters of some words, in any letter case. All zeroes is an empty sieve. */
typedef struct {
    bool is_filled, may_begin[1 << 16];
} Sieve;

/* `word` has two characters or more. */
void sieve_add(Sieve *sieve, StringView word);

/* The first place from `position` on at which one of the words may begin. The text's last three places always may. */
size_t sieve_next(const Sieve *sieve, StringView text, size_t position);
