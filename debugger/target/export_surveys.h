/* debugger/target/export_surveys.h: what `sotdb explain` has learnt of each `torch.export` by trying it again.
 *
 * python/sotdb/adapters/export_survey.py does the trying, and describes the dict that it gives as `Findings`. The
 * obstacles that it finds are ordinary events, and are not kept here. */
#pragma once

#include "vm/python.h"

/* Whether exports are surveyed. A survey costs several more exports, so only `sotdb explain` asks for it. */
extern bool export_surveys_are_wanted;

/* Keeps the findings of one export. Returns -1 with an error set. */
int export_surveys_add(PyObject *findings);

/* A new list of all the findings so far, with their secrets masked. */
PyObject *export_surveys_list(void);
