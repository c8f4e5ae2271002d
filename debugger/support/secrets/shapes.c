/* debugger/support/secrets/shapes.c: credentials that are known by their looks, whatever holds them. */
#include "debugger/support/secrets/parts.h"

enum { LONGEST_USER_INFORMATION = 512, SHORTEST_UNBROKEN_RUN = 16, LONGEST_KEY_BLOCK = 16 << 10 };

/* A credential is a prefix and then a body: letters, digits and the `punctuation`. The body must also have a digit or
 * a long unbroken run, which "sk-learn-compatible-estimator" has not. */
typedef struct {
    const char *prefix, *punctuation;
    size_t shortest_body;
    bool shows_prefix; /* The prefix is no part of the credential. */
} Shape;

static const Shape shapes[] = {
    {"AKIA", "", 16},                /* AWS */
    {"ASIA", "", 16},                /* AWS, temporary */
    {"AIza", "_-", 30},              /* Google */
    {"ya29.", "_-.", 20},            /* Google OAuth */
    {"GOCSPX-", "_-", 20},           /* Google OAuth client */
    {"LTAI", "", 12},                /* Alibaba Cloud */
    {"bce-v3/", "/-", 20},           /* Baidu AI Cloud */
    {"ghp_", "", 20},                /* GitHub */
    {"gho_", "", 20},                /* GitHub OAuth */
    {"ghu_", "", 20},                /* GitHub app, for a user */
    {"ghs_", "", 20},                /* GitHub app, for a server */
    {"ghr_", "", 20},                /* GitHub, for refreshing */
    {"github_pat_", "_", 20},        /* GitHub, fine-grained */
    {"glpat-", "_-.", 20},           /* GitLab */
    {"hf_", "", 20},                 /* Hugging Face */
    {"api_org_", "", 20},            /* Hugging Face organization */
    {"wandb_v1_", "_", 20},          /* Weights & Biases */
    {"sk-", "_-", 20},               /* OpenAI, Anthropic and many others */
    {"gsk_", "", 20},                /* Groq */
    {"xai-", "", 20},                /* xAI */
    {"nvapi-", "_-", 20},            /* NVIDIA */
    {"r8_", "", 30},                 /* Replicate */
    {"dapi", "", 32},                /* Databricks */
    {"sk_live_", "", 16},            /* Stripe */
    {"sk_test_", "", 16},            /* Stripe, for tests */
    {"rk_live_", "", 16},            /* Stripe, restricted */
    {"xoxb-", "-", 10},              /* Slack bot */
    {"xoxp-", "-", 10},              /* Slack user */
    {"xoxa-", "-", 10},              /* Slack workspace */
    {"xapp-", "-", 10},              /* Slack app */
    {"SG.", "_-.", 60},              /* SendGrid */
    {"pypi-Ag", "_-", 30},           /* Python packages */
    {"npm_", "", 30},                /* JavaScript packages */
    {"dckr_pat_", "_-", 20},         /* Docker */
    {"AGE-SECRET-KEY-", "", 30},     /* age */
    {"eyJ", "_-.=", 20},             /* A JSON Web Token */
    {"Bearer ", "_-.~+/=", 8, true}, /* HTTP */
    {"Basic ", "+/=", 12, true},     /* HTTP */
    {"hooks.slack.com/services/", "/", 20, true},
};

static void add_secret(Scan *scan, size_t start, size_t end) {
    remember_secret(view_between(scan->text, start, end));
    scan_add(scan, start, end);
}

/* Each take_*() looks for a credential at one place, and returns the position at which to go on. */

static size_t take_shape(Scan *scan, size_t start, const Shape *shape) {
    size_t body = start + strlen(shape->prefix), end = body, run = 0;
    bool is_opaque = false;
    for (char next; next = character_at(scan->text, end), Py_ISALNUM(next) || is_one_of(next, shape->punctuation);
         end++) {
        run = Py_ISALNUM(next) ? run + 1 : 0;
        is_opaque |= Py_ISDIGIT(next) || run >= SHORTEST_UNBROKEN_RUN;
    }
    while (end > body && scan->text.start[end - 1] == '.') {
        end--;
    }
    if (is_opaque && end - body >= shape->shortest_body) {
        add_secret(scan, shape->shows_prefix ? body : start, end);
    }
    return end - body >= shape->shortest_body ? end : start;
}

/* The lines of a PEM block are masked one by one, since source code may have quotes between them. */
static size_t take_private_key(Scan *scan, size_t start) {
    StringView rest = view_from(scan->text, start + strlen("-----BEGIN "));
    rest.length = Py_MIN(rest.length, (size_t)LONGEST_KEY_BLOCK);
    StringView label = view_before(rest, "-----"), block = view_before(view_after(rest, "-----"), "-----");
    if (!view_has(label, "PRIVATE KEY") || block.start == NULL) {
        return start;
    }
    size_t position = (size_t)(block.start - scan->text.start), end = position + block.length;
    bool follows_line = false;
    while (position < end) {
        size_t line = position;
        while (position < end &&
               (Py_ISALNUM(scan->text.start[position]) || is_one_of(scan->text.start[position], "+/="))) {
            position++;
        }
        if (position - line >= 4) { /* Only the last line is short. */
            bool is_long = position - line >= SHORTEST_UNBROKEN_RUN;
            if (is_long || follows_line) {
                add_secret(scan, line, position);
            }
            follows_line = is_long;
        }
        position += character_at(scan->text, position) == '\\' ? 2 : 1;
    }
    return end;
}

/* `start` follows the "://". A password is often left unescaped, so the last '@' before the path ends it, and a '/'
 * may be in it unless a port comes before. A user with no password may be a token. */
static size_t take_user_information(Scan *scan, size_t start) {
    size_t colon = 0, at = 0;
    for (size_t position = start; position < start + LONGEST_USER_INFORMATION; position++) {
        char character = character_at(scan->text, position);
        bool may_be_password = colon != 0 && at == 0;
        if (may_be_password && character == '/') {
            StringView port = view_between(scan->text, colon + 1, position);
            may_be_password = view_take_number(&port) < 0 || port.length > 0;
        }
        if (character == '\0' || Py_ISSPACE(character) || is_quote(character) ||
            (is_one_of(character, "/?#,[") && !may_be_password)) {
            break;
        }
        colon = character == ':' && colon == 0 && at == 0 ? position : colon;
        at = character == '@' ? position : at;
    }
    if (at == 0) {
        return start;
    }
    if (colon != 0 && !is_placeholder(view_between(scan->text, colon + 1, at))) {
        add_secret(scan, colon + 1, at);
    }
    size_t user_end = colon != 0 ? colon : at;
    if (is_secret_under(NAME_MAY_BE_KEY, view_between(scan->text, start, user_end))) {
        add_secret(scan, start, user_end);
    }
    return start;
}

/* In a repr, a word may follow the escape of a line's end. */
static bool begins_a_word(StringView text, size_t position) {
    return !Py_ISALNUM(character_at(text, position - 1)) || character_at(text, position - 2) == '\\';
}

void find_shapes(Scan *scan) {
    static Sieve sieve;
    if (!sieve.is_filled) {
        for (size_t row = 0; row < COUNT_OF(shapes); row++) {
            sieve_add(&sieve, view_of(shapes[row].prefix));
        }
        sieve_add(&sieve, view_of("://"));
        sieve_add(&sieve, view_of("-----BEGIN "));
    }
    StringView text = scan->text;
    for (size_t position = 0; (position = sieve_next(&sieve, text, position)) < text.length; position++) {
        StringView rest = view_from(text, position);
        size_t end = position;
        if (view_starts(rest, "://")) {
            end = take_user_information(scan, position + strlen("://"));
        } else if (view_starts(rest, "-----BEGIN ")) {
            end = take_private_key(scan, position);
        }
        for (size_t row = 0; end == position && row < COUNT_OF(shapes) && begins_a_word(text, position); row++) {
            const char *prefix = shapes[row].prefix;
            end = prefix[0] == rest.start[0] && view_starts(rest, prefix) ? take_shape(scan, position, &shapes[row])
                                                                          : end;
        }
        position = end > position ? end - 1 : position;
    }
}
