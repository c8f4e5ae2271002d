#include "debugger/reports/cause_patches.h"

#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"

static PyObject *patches; /* By signature. */

int cause_patches_add(PyObject *signature, PyObject *patch) {
    patches = patches ? patches : PyDict_New();
    return patches ? PyDict_SetItem(patches, signature, patch) : -1;
}

