/* debugger/cli/reduce.h: `sotdb reduce`, which turns a cause into a small script. See python/sotdb/_reduce/. */
#pragma once

int reduce_main(int argc, char **argv);
