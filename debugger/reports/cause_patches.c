#include "debugger/reports/cause_patches.h"

#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"

static PyObject *patches; /* By signature. */

int cause_patches_add(PyObject *signature, PyObject *patch) {
    patches = patches ? patches : PyDict_New();
    return patches ? PyDict_SetItem(patches, signature, patch) : -1;
}

/* A change in which a secret was masked would write the mask into the file, so then only the diff is kept. */
static PyObject *masked_patch(PyObject *patch) {
    OWNED masked = secrets_mask_data(patch);
    int is_same = masked ? PyObject_RichCompareBool(field(masked, "changes"), field(patch, "changes"), Py_EQ) : -1;
    if (is_same < 0 || (is_same == 0 && field_set(masked, "changes", PyList_New(0)) < 0)) {
        return NULL;
    }
    return Py_NewRef(masked);
}

int cause_patches_attach(PyObject *causes) {
    FOR_EACH_AS(Cause, cause, patches ? causes : NULL) {
        PyObject *patch = PyDict_GetItem(patches, cause->signature);
        if (patch != NULL && set_member(&cause->patch, masked_patch(patch)) < 0) {
            return -1;
        }
    }
    return 0;
}
