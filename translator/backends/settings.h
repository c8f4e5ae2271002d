/* translator/backends/settings.h: what the command line can ask of backends, for the whole process. */
#pragma once

#include "vm/python.h"

typedef struct {
    PyObject *preset;         /* The backend of whatever is captured with none, or NULL. */
    bool checks;              /* Compare every compiled run with the replay loop, whose results the program gets. */
    double tolerance;         /* For that comparison; 0 for each dtype's own. */
    long checked, mismatches; /* How many comparisons were made, and how many failed. */
} BackendSettings;
extern BackendSettings backend_settings;
