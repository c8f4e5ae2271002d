/* debugger/support/secrets/names.c: which names hold secrets.
 *
 * A name is judged by its words, in any letter case: `wandbApiKey`, `WANDB_API_KEY` and `--wandb-api-key` are alike. */
#include "debugger/support/memory.h"
#include "debugger/support/secrets/parts.h"
#include "vm/table.h"

enum { MOST_WORDS = 16, LONGEST_WORD = 24 };
enum { SHORTEST_TOKEN = 8, LONGEST_VOCABULARY_WORD = 19, SHORTEST_RANDOM_RUN = 12, UUID_LENGTH = 36 };

typedef enum {
    WORD_SECRET = 1 << 0,         /* Makes a name secret. */
    WORD_KEY = 1 << 1,            /* Makes a name secret after a WORD_ACCESS, and otherwise doubtful. */
    WORD_TOKEN = 1 << 2,          /* Like WORD_KEY, but more values count as secrets. */
    WORD_PLURAL = 1 << 3,         /* Makes a name secret after a WORD_ACCESS, and otherwise says nothing. */
    WORD_ACCESS = 1 << 4,         /* Says that the next word is about access to something. */
    WORD_MODELLING = 1 << 5,      /* Says that the next word is about a model or a table. */
    WORD_DESCRIBING = 1 << 6,     /* As the last word, says that the value only describes or locates a secret. */
    WORD_SECRET_IF_LAST = 1 << 7, /* Makes a name secret as its last word, and otherwise doubtful. */
} WordRole;

static const struct {
    WordRole role;
    const char *words;
} vocabulary[] = {
    {WORD_SECRET, "secret secrets password passwords passwd passphrase apikey apitoken authkey authtoken accesskey "
                  "accesstoken secretkey privatekey pgpassword dbpassword dbpass sshpass"},
    {WORD_SECRET_IF_LAST, "credential credentials creds auth authorization cookie cookies bearer jwt"},
    {WORD_KEY, "key sig pat"},
    {WORD_TOKEN, "token pwd"},
    {WORD_PLURAL, "keys tokens pass pw"},
    {WORD_ACCESS,
     "access account auth admin anthropic api app aws azure bot client consumer csrf database db deploy encryption ftp "
     "gh "
     "github gitlab hf hmac hub huggingface license login mail master mysql oauth openai private proxy redis refresh "
     "root security service session signing slack smtp ssh subscription user vault wandb"},
    {WORD_MODELLING, "added attention attn audio bos cache cls decoder dispatch eod eos eot foreign image mask next "
                     "pad padding past primary public query sep sort special start stop unk video vision"},
    {WORD_DESCRIBING,
     "backend class count dir enabled endpoint env error field file filename format help host id ids idx index kind "
     "len length message method mode msg name names path pattern prefix prompt provider regex required scheme size "
     "sock time timeout type types uri url user username var"},
};

/* Variables that mark a dict as an environment. Most environments have some, and a recorded process has the last. */
static const char usual_variables[] =
    "PATH HOME PWD OLDPWD SHELL SHLVL USER LOGNAME HOSTNAME LANG LC_CTYPE LC_ALL TERM "
    "LS_COLORS LD_LIBRARY_PATH PYTHONPATH VIRTUAL_ENV CONDA_PREFIX SOTDB_RECORD";

static const char placeholders[] = "true false yes no on off none null absent";

/* `words` are separated by spaces. */
static bool is_among_words(const char *words, StringView word, bool ignores_case) {
    for (size_t length; *words != '\0'; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length == word.length && (ignores_case ? strncasecmp : strncmp)(words, word.start, length) == 0) {
            return true;
        }
    }
    return false;
}

static uintptr_t key_of_word(StringView word) {
    uint64_t hash = word.length;
    for (size_t index = 0; index < word.length; index++) {
        hash = table_mix(hash, (uint8_t)Py_TOLOWER(word.start[index]));
    }
    return hash;
}

static unsigned roles_of(StringView word) {
    static WordTable roles;
    for (size_t row = roles.count == 0 ? 0 : COUNT_OF(vocabulary); row < COUNT_OF(vocabulary); row++) {
        for (StringView rest = view_of(vocabulary[row].words); rest.length > 0; rest = view_after(rest, " ")) {
            uintptr_t key = key_of_word(view_before(rest, " "));
            (void)table_put(&roles, key, table_get(&roles, key) | vocabulary[row].role);
        }
    }
    return word.length > LONGEST_WORD ? 0 : (unsigned)table_get(&roles, key_of_word(word));
}

size_t next_telling_word(StringView text, size_t position) {
    static Sieve sieve;
    for (size_t row = sieve.is_filled ? COUNT_OF(vocabulary) : 0; row < COUNT_OF(vocabulary); row++) {
        if (vocabulary[row].role & (WORD_SECRET | WORD_SECRET_IF_LAST | WORD_KEY | WORD_TOKEN | WORD_PLURAL)) {
            for (StringView rest = view_of(vocabulary[row].words); rest.length > 0; rest = view_after(rest, " ")) {
                sieve_add(&sieve, view_before(rest, " "));
            }
        }
    }
    return sieve_next(&sieve, text, position);
}

/* Parses the next word of a name: a run of letters, which a capital may end, as in `apiKey` and `APIKey`. */
static StringView take_word_of_name(StringView *name) {
    size_t start = 0;
    while (start < name->length && !Py_ISALPHA(name->start[start])) {
        start++;
    }
    size_t end = start;
    for (; end < name->length && Py_ISALPHA(name->start[end]); end++) {
        if (end > start && Py_ISUPPER(name->start[end]) &&
            (Py_ISLOWER(name->start[end - 1]) || Py_ISLOWER(character_at(*name, end + 1)))) {
            break;
        }
    }
    StringView word = view_between(*name, start, end);
    *name = view_from(*name, end);
    return word;
}

static Secrecy secrecy_of_word(unsigned roles, unsigned before) {
    if (roles & WORD_SECRET) {
        return NAME_IS_SECRET;
    }
    if (roles & WORD_SECRET_IF_LAST) {
        return NAME_MAY_BE_TOKEN;
    }
    if (!(roles & (WORD_KEY | WORD_TOKEN | WORD_PLURAL)) || (before & WORD_MODELLING)) {
        return NAME_IS_ORDINARY;
    }
    if (before & WORD_ACCESS) {
        return NAME_IS_SECRET;
    }
    return roles & WORD_TOKEN ? NAME_MAY_BE_TOKEN : roles & WORD_KEY ? NAME_MAY_BE_KEY : NAME_IS_ORDINARY;
}

Secrecy secrecy_of_name(StringView name, bool is_setting) {
    Secrecy secrecy = NAME_IS_ORDINARY, of_last = NAME_IS_ORDINARY;
    unsigned last = 0;
    int count = 0;
    bool is_lower_case = false;
    for (StringView word; count < MOST_WORDS && (word = take_word_of_name(&name)).length > 0; count++) {
        unsigned roles = roles_of(word);
        of_last = secrecy_of_word(roles, last);
        secrecy = Py_MAX(secrecy, of_last);
        is_lower_case = Py_ISLOWER(word.start[word.length - 1]);
        last = roles;
    }
    if (last & WORD_DESCRIBING) {
        return NAME_IS_ORDINARY;
    }
    if (last & WORD_SECRET_IF_LAST) {
        return NAME_IS_SECRET;
    }
    if (is_setting && of_last != NAME_IS_ORDINARY) {
        bool may_name_a_column = of_last == NAME_MAY_BE_KEY && count > 1 && is_lower_case; /* --label-key */
        return may_name_a_column ? Py_MAX(secrecy, NAME_MAY_BE_TOKEN) : NAME_IS_SECRET;
    }
    return secrecy;
}

/* ---- Values ---- */

bool has_digit(StringView text) {
    for (size_t index = 0; index < text.length; index++) {
        if (Py_ISDIGIT(text.start[index])) {
            return true;
        }
    }
    return false;
}

bool is_plain_word(StringView text) {
    for (size_t index = 0; index < text.length; index++) {
        if (!Py_ISALPHA(text.start[index]) && text.start[index] != '_') {
            return false;
        }
    }
    return true;
}

/* A switch, a count or a file descriptor, as in make's `--jobserver-auth=3,4`. Masking one would hide every "3". */
static bool is_small_number(StringView value) {
    return value.length <= 2 && Py_ISDIGIT(character_at(value, 0)) && Py_ISDIGIT(character_at(value, value.length - 1));
}

bool is_placeholder(StringView value) {
    StringView parts[PARTS_LIMIT];
    size_t filler = 0;
    while (is_one_of(character_at(value, filler), "*. {}")) {
        filler++;
    }
    return filler == value.length || is_small_number(value) || is_among_words(placeholders, value, true) ||
           view_is(value, "%s") || view_match(value, MASK_OPENING " %>", parts) ||
           view_starts(value, MASK_OPENING "_") || view_is(value, MASK_OPENING ">") ||
           ((view_starts(value, "{") || view_starts(value, "${")) && view_ends(value, "}") && !view_has(value, ":"));
}

/* GOOGLE_APPLICATION_CREDENTIALS and PWD hold paths, whose folders must stay readable elsewhere. */
static bool is_path(StringView value) {
    if (!(view_starts(value, "/") || view_starts(value, "./") || view_starts(value, "~/"))) {
        return false;
    }
    OWNED_TEXT path = strndup(value.start, value.length);
    return view_has(value, ".") || (path != NULL && access(path, F_OK) == 0);
}

/* A generated key has a long run in which digits and letters, or the two cases, alternate often; or it is a UUID.
 * The name of a parameter, such as "layers.11.Conv2d_4a_3x3.weight", has neither. */
static bool looks_random(StringView value) {
    size_t run = 0, digits = 0, humps = 0, dashes = 0, hexadecimal = 0;
    for (size_t index = 0; index < value.length; index++) {
        char character = value.start[index];
        dashes += character == '-';
        hexadecimal += Py_ISXDIGIT(character) != 0;
        if (!Py_ISALNUM(character)) {
            run = digits = humps = 0;
            continue;
        }
        digits += Py_ISDIGIT(character) != 0;
        humps += Py_ISUPPER(character) && Py_ISLOWER(character_at(value, index - 1));
        if (++run >= SHORTEST_RANDOM_RUN && (digits >= 4 || 4 * (digits + humps) > run)) {
            return true;
        }
    }
    return value.length == UUID_LENGTH && dashes == 4 && hexadecimal == UUID_LENGTH - 4;
}

bool reads_as_code(StringView text) {
    size_t run = 0, joints = 0;
    for (size_t index = 0; index < text.length; index++) {
        bool is_joint = is_one_of(text.start[index], "_.");
        joints += is_joint;
        run = is_joint ? 0 : run + 1;
        if (run > LONGEST_VOCABULARY_WORD || !(is_joint || Py_ISALNUM(text.start[index]))) {
            return false;
        }
        if (Py_ISDIGIT(text.start[index]) && Py_ISDIGIT(character_at(text, index - 2))) { /* Beyond a layer's number. */
            return false;
        }
    }
    return joints > 0 && !looks_random(text);
}

bool is_made_of_telling_words(StringView text) {
    if (!is_plain_word(text)) {
        return false;
    }
    for (StringView word; (word = take_word_of_name(&text)).length > 0;) {
        if (roles_of(word) == 0) {
            return false;
        }
    }
    return true;
}

static bool could_be_in_a_vocabulary(StringView value) {
    if (reads_as_code(value)) {
        return true;
    }
    for (size_t index = 0; index < value.length; index++) {
        if (is_one_of(value.start[index], " \n<[\\") || (uint8_t)value.start[index] > '~') {
            return true;
        }
    }
    return value.length < SHORTEST_TOKEN || (value.length <= LONGEST_VOCABULARY_WORD && !has_digit(value) &&
                                             !(view_has(value, "-") && value.length >= SHORTEST_RANDOM_RUN));
}

bool is_secret_under(Secrecy secrecy, StringView value) {
    if (secrecy == NAME_IS_ORDINARY || is_placeholder(value) || is_path(value)) {
        return false;
    }
    return secrecy == NAME_IS_SECRET || (secrecy == NAME_MAY_BE_TOKEN && !could_be_in_a_vocabulary(value)) ||
           (looks_random(value) && !view_has(value, " "));
}

/* ---- The environment ---- */

bool is_in_capitals(StringView name) {
    for (size_t index = 0; index < name.length; index++) {
        if (Py_ISLOWER(name.start[index])) {
            return false;
        }
    }
    return true;
}

bool is_usual_variable(StringView name) {
    return is_in_capitals(name) && is_among_words(usual_variables, name, false);
}
