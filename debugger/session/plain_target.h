/* debugger/session/plain_target.h: the interpreter's own frames, for a stop outside any translation. */
#pragma once

#include "debugger/target/target.h"

Target plain_target(void);
