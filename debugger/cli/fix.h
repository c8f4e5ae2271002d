/* debugger/cli/fix.h: `sotdb fix`, which runs a program several times to find a patch for its causes. */
#pragma once

int fix_main(int argc, char **argv);
