#include "debugger/fuzz/generator.h"

#include "debugger/fuzz/grammar.h"
#include "debugger/support/text.h"

/* The chance that a recursive symbol gives way to its simpler text, by depth. */
enum { DEEPEST = 3 };
static const int simpler_percent[NESTING_COUNT][DEEPEST + 1] = {
    [NESTING_EXPRESSION] = {35, 65, 88, 100},
    [NESTING_STATEMENT] = {55, 75, 92, 100},
};

typedef struct {
    Buffer output;
    uint64_t identity; /* Decides which rules this program leaves out. */
    uint64_t state;
} Generator;

typedef struct {
    unsigned context;
    int indentation;
    int depth[NESTING_COUNT];
} Place;

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

static int random_below(Generator *generator, int limit) {
    generator->state += 0x9e3779b97f4a7c15;
    return (int)(mix(generator->state) % (uint64_t)limit);
}

/* Finds a symbol by name, and sets its `*number`, which, unlike its address, is the same in each process. */
static const Symbol *find_symbol(const char *name, size_t length, uint64_t *number) {
    static const Symbol *const tables[] = {expression_symbols, statement_symbols, program_symbols, NULL};
    *number = 0;
    for (const Symbol *const *table = tables; *table != NULL; table++) {
        for (const Symbol *symbol = *table; symbol->name != NULL; symbol++, ++*number) {
            if (symbol->name[0] == name[0] && strncmp(symbol->name, name, length) == 0 && !symbol->name[length]) {
                return symbol;
            }
        }
    }
    fprintf(stderr, "sotdb fuzz: the grammar lacks the symbol %.*s\n", (int)length, name);
    abort();
}

static int weight_at(const Generator *generator, const Symbol *symbol, uint64_t number, int index, unsigned context) {
    const Rule *rule = &symbol->rules[index];
    uint64_t draw = mix(generator->identity + (number << 16) + (uint64_t)index) % 100;
    bool omitted = index > 0 && (int)draw < symbol->omitted_percent;
    return omitted || (rule->needs & ~context) ? 0 : rule->weight;
}

static const char *choose_rule(Generator *generator, const Symbol *symbol, uint64_t number, unsigned context) {
    int total = 0;
    for (int index = 0; symbol->rules[index].weight > 0; index++) {
        total += weight_at(generator, symbol, number, index, context);
    }
    int index = -1;
    for (int left = random_below(generator, total); left >= 0;) {
        left -= weight_at(generator, symbol, number, ++index, context);
    }
    return symbol->rules[index].text;
}

static void expand_text(Generator *generator, const char *text, Place place);

static void expand_symbol(Generator *generator, const char *name, size_t length, Place place) {
    uint64_t number;
    const Symbol *symbol = find_symbol(name, length, &number);
    place.context = (place.context & ~symbol->revokes) | symbol->grants;
    if (symbol->simpler != NULL) {
        int *depth = &place.depth[symbol->nesting];
        if (random_below(generator, 100) < simpler_percent[symbol->nesting][*depth]) {
            expand_text(generator, symbol->simpler, place);
            return;
        }
        ++*depth;
    }
    expand_text(generator, choose_rule(generator, symbol, number, place.context), place);
}

static void expand_text(Generator *generator, const char *text, Place place) {
    Place line = place;
    while (*text != '\0') {
        size_t length = strcspn(text, "$\n");
        if (length > 0) {
            buffer_append(&generator->output, text, length);
        } else if (*text++ == '\n') {
            buffer_format(&generator->output, "\n%*s", place.indentation, "");
            line.indentation = place.indentation + (int)strspn(text, " ");
        } else {
            length = strspn(text, "abcdefghijklmnopqrstuvwxyz_0123456789");
            expand_symbol(generator, text, length, line);
        }
        text += length;
    }
}

char *generate_program(uint64_t seed, uint64_t index, bool with_torch) {
    uint64_t identity = mix(mix(seed + 1) + index);
    Generator generator = {.identity = identity, .state = ~identity};
    Place place = {.context = NO_ERROR_BOUND | (with_torch ? WITH_TORCH : WITH_NUMPY)};
    place.context |= random_below(&generator, 2) ? MAY_BREAK : 0;
    place.context |= random_below(&generator, 3) ? 0 : MAY_RAISE;
    place.context |= random_below(&generator, 4) ? 0 : HAS_HOOKS;
    expand_text(&generator, "$program\n", place);
    return buffer_take(&generator.output);
}
