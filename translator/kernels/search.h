/* translator/kernels/search.h: finds manifests in the folders of SOTDB_KERNEL_PATH. Nothing here loads a library. */
#pragma once

#include "translator/kernels.h"
#include "vm/python.h"

/* The path of the manifest that `load_kernels(wanted)` means: a new str, or NULL with an exception set. */
PyObject *manifest_find(PyObject *wanted);
