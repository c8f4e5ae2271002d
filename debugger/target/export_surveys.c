#include "debugger/target/export_surveys.h"

#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"

bool export_surveys_are_wanted;

static PyObject *surveys;

int export_surveys_add(PyObject *findings) {
    surveys = surveys ? surveys : PyList_New(0);
    int is_known = surveys ? PySequence_Contains(surveys, findings) : -1;
    return is_known == 0 ? PyList_Append(surveys, findings) : Py_MIN(is_known, 0);
}

PyObject *export_surveys_list(void) {
    return surveys ? secrets_mask_data(surveys) : PyList_New(0);
}
