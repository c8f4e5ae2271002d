/* A test checks that every subcommand has an example, and that each line is right usage. */
#include "debugger/cli/usage/usage.h"

static const Example examples[] = {
    {"run", "sotdb run train.py --epochs 1", "Prompt before the program starts; try 'catch All' and then 'run'."},
    {"run", "sotdb run --capture model.py:Net.forward -ex 'break model.py:12' -ex run train.py",
     "Capture one method with no edit, and stop at a line of it."},
    {"run", "sotdb run --batch -x checks.sotdb -m package.train", "Run a script of commands, with no prompt."},
    {"explain", "sotdb explain train.py", "List what broke graphs or recompiled, with a remedy for each cause."},
    {"explain", "sotdb explain --native --format json -o causes.json train.py",
     "Ask our translator in place of the framework's, and save the report."},
    {"check", "sotdb check train.py", "Find a wrong result, with its stage and its line."},
    {"check", "sotdb check --sample 100 --format sarif -o wrong.sarif train.py",
     "For a long job: check every new graph, and one in 100 of the other calls."},
    {"fix", "sotdb fix -o fix.patch train.py", "Find a patch that removes breaks and recompiles; no file is changed."},
    {"fix", "sotdb fix --steps 3 --apply train.py", "End each run after three steps, and edit your own files."},
    {"reduce", "sotdb reduce -o repro.py train.py", "Write a script that shows the first row of the report."},
    {"replay", "sotdb replay runs/monday", "Debug what 'sotdb run --record runs/monday' saw, forwards and backwards."},
    {"replay", "sotdb replay --batch -ex 'catch All' -ex run -ex why runs/monday", "Explain its first event."},
    {"export", "sotdb export runs/monday --sqlite monday.db", "Make tables to query with SQL."},
    {"export", "sotdb export runs/monday --perfetto monday.json", "Make a timeline for Perfetto."},
    {"triage", "sotdb triage job.log", "List the causes in a log, and keep nothing."},
    {"triage", "sotdb triage import logs/ runs/monday", "Add logs and recordings to the store."},
    {"triage", "sotdb triage list --event GuardMiss", "List the causes of recompiles."},
    {"triage", "sotdb triage diff monday tuesday", "Compare the causes of two runs."},
    {"collect", "sotdb collect crash.log -o crash.tar.gz", "Pack a failure for someone else to look at."},
    {"opcodes", "sotdb opcodes --sort alpha models/", "Count the opcodes in every Python file beneath a folder."},
    {"fuzz", "sotdb fuzz --seed 1 --count 200", "Try 200 programs; the same seed gives the same programs."},
    {"dap", "sotdb dap", "The command to give an editor. Its launch request names a \"program\" or a \"recording\"."},
    {"man", "sotdb man | man -l -", "Read the manual where 'man sotdb' does not find it."},
    {"completion", "source <(sotdb completion bash)", "In ~/.bashrc; the same with zsh in ~/.zshrc, after compinit."},
    {"completion", "sotdb completion fish | source", "In ~/.config/fish/config.fish."},
};

const Example *example_at(const Subcommand *subcommand, size_t index) {
    for (const Example *example = examples; example < examples + COUNT_OF(examples); example++) {
        if (strcmp(example->subcommand, subcommand->name) == 0 && index-- == 0) {
            return example;
        }
    }
    return NULL;
}
