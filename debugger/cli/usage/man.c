/* debugger/cli/usage/man.c: `sotdb man`, which writes the manual page in roff. */
#include "debugger/cli/usage/usage.h"
#include "debugger/commands/commands.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"

static const char *const description =
    "Graph capture, as in torch.compile and Paddle SOT, translates Python bytecode into tensor graphs. When that "
    "breaks, "
    "falls back or recompiles, sotdb stops at the instruction and says why. It has a translator of its own, and drives "
    "the frameworks' with the same commands.";

/* A row with a `section` begins one. */
static const struct {
    const char *section, *term, *text;
} appendix[] = {
    {"EXIT STATUS", "0", "Success. A subcommand that runs a program gives the program's own status."},
    {NULL, "1", "A command failed in batch mode, or a check failed."},
    {NULL, "2", "Wrong usage."},
    {"ENVIRONMENT", "SOTDB_BREAKPOINTS", "A script of commands, run even when plain Python imports sotdb."},
    {NULL, "SOTDB_KERNEL_PATH",
     "Folders, separated by colons, in which the manifests of native kernels are looked for."},
    {NULL, "SOTDB_RANK", "The rank to debug under a launcher such as torchrun."},
    {NULL, "NO_COLOR", "Turns colour off."},
    {"FILES", "~/.config/sotdb/init", "Commands that `sotdb run` runs first; beneath XDG_CONFIG_HOME if that is set."},
};

/* `text` escaped for roff, as temporary text: no line can be read as a request, dashes and quotes stay as typed, and
 * `code` is bold. */
static const char *roff(const char *text) {
    Buffer escaped = {0};
    bool in_code = false;
    for (const char *next = text; *next != '\0'; next++) {
        static const char *const escapes[UCHAR_MAX + 1] = {
            ['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['"'] = "\\(dq", ['~'] = "\\(ti", ['\n'] = "\n.br\n"};
        const char *replacement = escapes[(unsigned char)*next];
        if (*next == '`') {
            in_code = !in_code;
            replacement = in_code ? "\\fB" : "\\fR";
        } else if (*next == '.' && (next == text || next[-1] == '\n')) {
            replacement = "\\&.";
        }
        buffer_append(&escaped, replacement ? replacement : next, replacement ? strlen(replacement) : 1);
    }
    return buffer_temporary(&escaped);
}

/* `operands` may be NULL. */
static void show_entry(const char *term, const char *operands, const char *text) {
    say(".TP\n\\fB%s\\fR%s%s\n%s\n", roff(term), operands ? " " : "", operands ? roff(operands) : "", roff(text));
}

static void show_subcommand(const Subcommand *subcommand, const Option *options, void *unused) {
    say(".SS \"sotdb %s\"\n%s\n", subcommand->name, roff(subcommand->summary));
    for (; options->name != NULL; options++) {
        show_entry(options->name, options->value, options->help);
    }
    const Example *example;
    for (size_t index = 0; (example = example_at(subcommand, index)) != NULL; index++) {
        say(".TP 4\n$ %s\n%s\n", roff(example->line), roff(example->purpose));
    }
}

static void show_commands(const char *prefix, const Command *table) {
    for (; table->name != NULL; table++) {
        if (table->topic != NULL) {
            say(".SS \"%s\"\n", roff(table->topic));
        }
        const char *name = text_trim(text_format("%s %s", prefix, table->name));
        if (table->subcommands != NULL) {
            show_commands(name, table->subcommands);
        } else {
            show_entry(name, table->arguments, table->summary);
        }
    }
}

int man_main(int argc, char **argv) {
    const Option options[] = {{NULL}};
    int count, status = options_parse(options, false, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    if (count > 0) {
        set_error("'sotdb man' takes no arguments; for one subcommand, see 'sotdb %s --help'", argv[0]);
        return usage_error();
    }
    say(".TH SOTDB 1 \"\" \"sotdb %s\" \"User Commands\"\n.nh\n.ad l\n", sotdb_version);
    say(".SH NAME\nsotdb \\- gdb for graph capture\n.SH SYNOPSIS\n");
    const Subcommand *subcommand;
    for (size_t index = 0; (subcommand = cli_subcommand_at(index)) != NULL; index++) {
        say("%s\n.br\n", roff(usage_line(subcommand)));
    }
    say("%s\n.SH DESCRIPTION\n%s\n.SH SUBCOMMANDS\n", roff("sotdb (--help | --version)"), roff(description));
    for (size_t index = 0; (subcommand = cli_subcommand_at(index)) != NULL; index++) {
        options_visit(subcommand, show_subcommand, NULL);
    }
    say(".SH \"COMMANDS AT THE PROMPT\"\n%s\n", roff("`help COMMAND` says more about each."));
    show_commands("", command_table);
    for (size_t index = 0; index < COUNT_OF(appendix); index++) {
        if (appendix[index].section != NULL) {
            say(".SH \"%s\"\n", appendix[index].section);
        }
        show_entry(appendix[index].term, NULL, appendix[index].text);
    }
    return EXIT_SUCCESS;
}
