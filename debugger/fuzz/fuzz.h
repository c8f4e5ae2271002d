/* debugger/fuzz/fuzz.h: `sotdb fuzz`, differential testing of capture against plain Python. */
#pragma once

/* `argv[0]` is the subcommand's name. Needs the GIL, and returns the exit status with no exception pending. */
int fuzz_main(int argc, char **argv);
