#include "debugger/cli/usage/usage.h"
#include "debugger/support/console.h"

const char sotdb_version[] = SOTDB_VERSION; /* The build takes it from pyproject.toml. */

const char *usage_line(const Subcommand *subcommand) {
    return text_trim(text_format("sotdb %s %s", subcommand->name, subcommand->arguments));
}

int usage_show_version(void) {
    say("sotdb %s, on Python %d.%d\n", sotdb_version, PY_MAJOR_VERSION, PY_MINOR_VERSION);
    return EXIT_SUCCESS;
}

int usage_show_overview(void) {
    say("usage: sotdb COMMAND [ARG...]\n\nsotdb is gdb for graph capture.\n\ncommands:\n");
    const Subcommand *subcommand;
    for (size_t index = 0; (subcommand = cli_subcommand_at(index)) != NULL; index++) {
        say("  %-11s %s\n", subcommand->name, subcommand->summary);
    }
    say("\n'sotdb COMMAND --help' gives a command's options and examples, and 'sotdb --version' the version.\n");
    return EXIT_SUCCESS;
}

void usage_show_help(const char *name, const Option *options) {
    const Subcommand *subcommand = cli_subcommand_named(name);
    say("usage: %s\n\n%s\n%s", usage_line(subcommand), subcommand->summary, options->name ? "\noptions:\n" : "");
    for (; options->name != NULL; options++) {
        say("  %-20s %s\n", text_format("%s %s", options->name, options->value ? options->value : ""), options->help);
    }
    const Example *example;
    for (size_t index = 0; (example = example_at(subcommand, index)) != NULL; index++) {
        say("%s  %s\n      %s\n", index == 0 ? "\nexamples:\n" : "", example->line, example->purpose);
    }
    console_flush();
}

static struct {
    OptionsVisitor visit;
    void *context;
} visitor;

static void visit_options(const char *name, const Option *options) {
    visitor.visit(cli_subcommand_named(name), options, visitor.context);
}

void options_visit(const Subcommand *subcommand, OptionsVisitor visit, void *context) {
    visitor.visit = visit;
    visitor.context = context;
    options_help = visit_options;
    (void)subcommand->main(2, (char *[]){(char *)subcommand->name, "--help", NULL});
    options_help = usage_show_help;
}
