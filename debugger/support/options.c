#include "debugger/support/options.h"

#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

void (*options_help)(const char *subcommand, const Option *options);

int usage_error(void) {
    complain("sotdb: %s", take_error());
    return EXIT_USAGE;
}

const char *option_choice(const Option *option, size_t index) {
    return option->choices ? *(const char *const *)((const char *)option->choices + index * option->choice_size) : NULL;
}

const Option *option_named(const Option *options, const char *argument) {
    const char *typed = text_format("%.*s", (int)strcspn(argument, "="), argument);
    for (; options->name != NULL; options++) {
        if (strcmp(options->name + strspn(options->name, "-"), typed + strspn(typed, "-")) == 0) {
            return options;
        }
    }
    return NULL;
}

static const Option *find_option(const Option *options, const char *argument, const char *subcommand) {
    const Option *found = option_named(options, argument);
    if (found != NULL) {
        return found;
    }
    OWNED names = PyList_New(0);
    for (; options->name != NULL; options++) {
        (void)list_add(names, string_from(options->name));
    }
    const char *typed = text_format("%.*s", (int)strcspn(argument, "="), argument);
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
            options_help(subcommand, options);
            return EXIT_SUCCESS;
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
