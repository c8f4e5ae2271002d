/* debugger/target/checks.h: whether compiled calls are compared with plain Python. python/sotdb/_check/ compares. */
#pragma once

#include <stdbool.h>

typedef struct {
    bool is_on;
    bool is_the_task; /* The command is `sotdb check`, whose report has only the mismatches. */
} CheckSettings;

extern CheckSettings check_settings;
