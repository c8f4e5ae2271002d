/* debugger/program.h: the subcommands that run the user's program in this process. */
#pragma once

int run_main(int argc, char **argv);
int explain_main(int argc, char **argv);
