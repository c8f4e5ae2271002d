/* debugger/reports/export_text.h: the end of a text report, which says what each `torch.export` allows. */
#pragma once

#include "vm/python.h"

/* `exports` is as export_surveys_list() gives it, or NULL. */
void export_text_show(PyObject *exports);
