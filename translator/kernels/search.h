/* translator/kernels/search.h: finds manifests in the folders of SOTDB_KERNEL_PATH. Nothing here loads a library. */
#pragma once

#include "vm/python.h"

/* The path of the manifest that `load_kernels(wanted)` means: a new str, or NULL with an exception set. */
PyObject *manifest_find(PyObject *wanted);

/* Finds the kernel `name`, which is "MANIFEST.KERNEL" as in a recording, or just "KERNEL". The first on the path wins,
 * and manifests that cannot be read are passed over. Gives None if there is none, or else a new dict:
 *   "name"      str: "MANIFEST.KERNEL"
 *   "manifest"  str: the manifest's absolute path
 *   "library"   str: the binary's absolute path, which is in or beneath the manifest's folder; None if it is missing
 *               or is no shared library
 * NULL with an exception set when memory runs out. */
PyObject *kernel_find(const char *name);
