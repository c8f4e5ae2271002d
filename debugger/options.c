#include "debugger/options.h"

#include "debugger/cli.h"
#include "debugger/console.h"

int usage_error(void) {
    complain("sotdb: %s", take_error());
    return EXIT_USAGE;
}

static int show_help(const char *subcommand, const Option *options) {
    cli_show_usage(subcommand);
    say("\noptions:\n");
    for (; options->name != NULL; options++) {
        say("  %-20s %s\n", text_format("%s %s", options->name, options->value ? options->value : ""), options->help);
    }
    console_flush();
    return EXIT_SUCCESS;
}

/* As in gdb, a long option may have one dash or two. */
static const Option *find_option(const Option *options, const char *argument, const char *subcommand) {
    const char *typed = text_format("%.*s", (int)strcspn(argument, "="), argument);
    OWNED names = PyList_New(0);
    for (; options->name != NULL; options++) {
        if (strcmp(options->name + strspn(options->name, "-"), typed + strspn(typed, "-")) == 0) {
            return options;
        }
        (void)list_add(names, string_from(options->name));
    }
    const char *suggestion = text_suggestion(typed, names);
    set_error("unknown option '%s'%s", typed,
              suggestion[0] ? suggestion : text_format("; see 'sotdb %s --help'", subcommand));
    return NULL;
}

static int store(const Option *option, const char *value) {
    if ((value != NULL) != (option->value != NULL)) {
        return value ? fail("%s takes no value", option->name) : fail("%s needs its %s", option->name, option->value);
    }
    if (option->flag != NULL) {
        *option->flag = true;
    } else if (option->text != NULL) {
        *option->text = value;
    }
    return option->take ? option->take(value) : 0;
}

int options_parse(const Option *options, bool operand_ends_options, int argc, char **argv, int *operand_count) {
    const char *subcommand = argv[0];
    bool ended = false;
    *operand_count = 0;
    for (int index = 1; index < argc; index++) {
        char *argument = argv[index];
        if (ended || argument[0] != '-' || argument[1] == '\0') {
            argv[(*operand_count)++] = argument;
            ended |= operand_ends_options;
        } else if (strcmp(argument, "--") == 0) {
            ended = true;
        } else if (strcmp(argument, "-h") == 0 || strcmp(argument, "--help") == 0) {
            return show_help(subcommand, options);
        } else {
            const Option *option = find_option(options, argument, subcommand);
            const char *value = strchr(argument, '=') ? strchr(argument, '=') + 1 : NULL;
            if (option != NULL && option->value != NULL && value == NULL && index + 1 < argc) {
                value = argv[++index];
            }
            if (option == NULL || store(option, value) < 0) {
                return usage_error();
            }
            ended = option->ends_options;
        }
    }
    return -1;
}
