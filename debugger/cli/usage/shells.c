/* debugger/cli/usage/shells.c: `sotdb completion`. Each shell's script only asks us what may end the word at the
 * cursor, so it never goes out of date. Where we offer nothing, the shell offers files. */
#include "debugger/cli/usage/usage.h"
#include "debugger/commands/commands.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"

static const struct {
    const char *name, *script;
} shells[] = {
    {"bash", "_sotdb() {\n"
             "    mapfile -t COMPREPLY < <(sotdb completion --offer -- \"${COMP_WORDS[@]:1:COMP_CWORD}\" | cut -f 1)\n"
             "}\n"
             "complete -o default -F _sotdb sotdb\n"},
    {"zsh", "#compdef sotdb\n"
            "_sotdb() {\n"
            "    local -a offers=(${(f)\"$(sotdb completion --offer -- \"${(@)words[2,CURRENT]}\")\"})\n"
            "    offers=(${offers/$'\\t'/:})\n"
            "    _describe argument offers || _files\n"
            "}\n"
            "if [[ $funcstack[1] == _sotdb ]]; then _sotdb; else compdef _sotdb sotdb; fi\n"},
    {"fish",
     "function __sotdb_offers\n"
     "    set -l word (commandline --current-token --cut-at-cursor)\n"
     "    sotdb completion --offer -- (commandline --current-process --cut-at-cursor --tokenize)[2..] \"$word\"\n"
     "end\n"
     "complete --command sotdb --condition 'count (__sotdb_offers) >/dev/null' --no-files \\\n"
     "    --arguments '(__sotdb_offers)'\n"},
};

/* The words after the subcommand's name, of which the last is being typed. */
typedef struct {
    char **words;
    int count;
} Line;

static void offer(const char *typed, const char *word, const char *meaning) {
    if (text_starts(word, typed)) {
        say("%s%s%s\n", word, meaning ? "\t" : "", meaning ? meaning : "");
    }
}

static void offer_subcommands(const char *typed) {
    const Subcommand *subcommand;
    for (size_t index = 0; (subcommand = cli_subcommand_at(index)) != NULL; index++) {
        offer(typed, subcommand->name, subcommand->summary);
    }
    if (typed[0] == '-') {
        offer(typed, "--help", "List the commands.");
        offer(typed, "--version", "Give the version.");
    }
}

static void offer_values(const char *typed, const char *prefix, const Option *option) {
    const char *choice;
    for (size_t index = 0; (choice = option_choice(option, index)) != NULL; index++) {
        offer(typed, text_format("%s%s", prefix, choice), NULL);
    }
    for (const Command *command = command_table; strcmp(option->value, "COMMAND") == 0 && command->name; command++) {
        offer(typed, text_format("%s%s", prefix, command->name), command->summary);
    }
}

/* Offers the lower-case words of a usage line, which are typed as they stand. */
static void offer_keywords(const char *typed, const char *usage) {
    for (size_t length; *usage != '\0'; usage += Py_MAX(length, 1)) {
        length = strcspn(usage, " ()[]|");
        if (Py_ISLOWER(*usage)) {
            offer(typed, text_format("%.*s", (int)length, usage), NULL);
        }
    }
}

static void offer_options(const char *typed, const Option *options) {
    const Option *named = strchr(typed, '=') ? option_named(options, typed) : NULL;
    if (named != NULL && named->value != NULL) {
        const char *prefix = text_format("%.*s=", (int)strcspn(typed, "="), typed);
        offer_values(typed, prefix, named);
    }
    for (; options->name != NULL; options++) {
        offer(typed, options->name, options->help);
    }
    offer(typed, "--help", "List the options, with examples.");
}

static void offer_arguments(const Subcommand *subcommand, const Option *options, void *context) {
    const Line *line = context;
    const Option *awaited = NULL; /* The option whose value comes next. */
    bool has_operand = false, ended = false;
    for (int index = 0; index < line->count - 1 && !ended; index++) {
        const char *word = line->words[index];
        if (awaited != NULL && strcmp(word, "=") == 0) { /* Bash makes three words of --format=json. */
            continue;
        }
        if (awaited != NULL) {
            ended = awaited->ends_options;
            awaited = NULL;
        } else if (word[0] != '-') {
            has_operand = true;
            ended = text_ends(subcommand->arguments, "[ARG...]"); /* The rest are the program's. */
        } else {
            const Option *option = strchr(word, '=') ? NULL : option_named(options, word);
            awaited = option && option->value ? option : NULL;
            ended = strcmp(word, "--") == 0;
        }
    }
    const char *typed = line->words[line->count - 1];
    if (awaited != NULL) {
        offer_values(strcmp(typed, "=") == 0 ? "" : typed, "", awaited);
    } else if (!ended && typed[0] == '-') {
        offer_options(typed, options);
    } else if (!ended && !has_operand) {
        offer_keywords(typed, subcommand->arguments);
    }
}

static void offer_for(char **words, int count) {
    const Subcommand *subcommand = count > 1 ? cli_subcommand_named(words[0]) : NULL;
    if (subcommand != NULL) {
        options_visit(subcommand, offer_arguments, &(Line){words + 1, count - 1});
    } else if (count <= 1 || (count == 2 && strcmp(words[0], "help") == 0)) {
        offer_subcommands(count > 0 ? words[count - 1] : "");
    }
}

int completion_main(int argc, char **argv) {
    bool offers = false;
    const Option options[] = {
        {"--offer", NULL, "For those scripts: list what may end the last of the words after --.", .flag = &offers},
        {NULL},
    };
    int count, status = options_parse(options, false, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    if (offers) {
        offer_for(argv, count);
        return EXIT_SUCCESS;
    }
    for (size_t index = 0; count == 1 && index < COUNT_OF(shells); index++) {
        if (strcmp(argv[0], shells[index].name) == 0) {
            say("%s", shells[index].script);
            return EXIT_SUCCESS;
        }
    }
    set_error("name one shell: %s", cli_subcommand_named("completion")->arguments);
    return usage_error();
}
