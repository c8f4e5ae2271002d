/* debugger/fuzz/generator.h: writes programs from the grammar. */
#pragma once

#include "vm/python.h"

/* The text of program number `index` of `seed`, which the caller frees. The text is the same on every machine, and uses
 * two names that it does not define: `capture` and `observe`. */
char *generate_program(uint64_t seed, uint64_t index, bool with_torch);
