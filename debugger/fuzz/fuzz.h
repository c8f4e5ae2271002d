/* debugger/fuzz/fuzz.h: `sotdb fuzz`, differential testing of capture against plain Python.
 *
 * Captured code must behave exactly like plain Python, so any program is a test, and plain Python is its oracle. The
 * generator writes a program from a grammar. A *trial* runs that program twice in a child process, plain and captured,
 * and compares the *transcripts* of all that the two runs could be seen to do. A program whose runs differ, or whose
 * captured run crashes or hangs, is a *finding*: the reducer shrinks it while its verdict stays the same, and it is
 * saved as a script. A *campaign* is the sequence of trials for one seed. */
#pragma once

/* `argv[0]` is the subcommand's name. Needs the GIL, and returns the exit status with no exception pending. */
int fuzz_main(int argc, char **argv);
