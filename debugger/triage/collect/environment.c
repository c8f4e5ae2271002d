/* debugger/triage/collect/environment.c: versions, settings and environment variables, and no secret among them. */
#include "debugger/support/input.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/collect/collection.h"

/* Whole names, or prefixes that belong to one framework. */
static const char *const allowed_variables[] = {"TORCH_LOGS",
                                                "TORCH_LOGS_FORMAT",
                                                "TORCH_TRACE",
                                                "TORCH_COMPILE_*",
                                                "TORCH_CUDA_ARCH_LIST",
                                                "TORCH_SHOW_CPP_STACKTRACES",
                                                "TORCHDYNAMO_*",
                                                "TORCHINDUCTOR_*",
                                                "PYTORCH_CUDA_ALLOC_CONF",
                                                "PYTORCH_ALLOC_CONF",
                                                "SOT_*",
                                                "FLAGS_*",
                                                "MIN_GRAPH_SIZE",
                                                "STRICT_MODE",
                                                "ENABLE_FALL_BACK",
                                                "SOTDB_*",
                                                "CUDA_VISIBLE_DEVICES",
                                                "CUDA_LAUNCH_BLOCKING",
                                                "OMP_NUM_THREADS",
                                                "MKL_NUM_THREADS",
                                                "OPENBLAS_NUM_THREADS",
                                                "PYTHONHASHSEED",
                                                "PYTHONOPTIMIZE",
                                                "RANK",
                                                "LOCAL_RANK",
                                                "WORLD_SIZE"};

static const char *const packages[] = {"sotdb",       "numpy", "torch", "triton", "paddlepaddle", "paddlepaddle-gpu",
                                       "transformers"};

static bool is_allowed(PyObject *name) {
    StringView parts[PARTS_LIMIT];
    for (size_t index = 0; index < COUNT_OF(allowed_variables); index++) {
        if (view_match(view_of(bytes_of(name)), allowed_variables[index], parts)) {
            return true;
        }
    }
    return false;
}

/* A new dict without the entries that are, or hold, secrets. */
static PyObject *without_secrets(PyObject *table) {
    secrets_learn_environment(table);
    OWNED pairs = PyDict_Items(table);
    OWNED kept = pairs ? PyDict_New() : NULL;
    FOR_EACH(pair, kept ? pairs : NULL) {
        PyObject *value = item_at(pair, 1);
        OWNED masked = PyUnicode_Check(value) ? secrets_mask_string(value, TEXT_IS_VALUE) : secrets_mask_data(value);
        if (masked == NULL || (masked == value && PyDict_SetItem(kept, item_at(pair, 0), value) < 0)) {
            return NULL;
        }
    }
    return Py_XNewRef(kept);
}

static PyObject *allowed_environment(void) {
    OWNED environment = python_attribute("os", "environ");
    OWNED items = environment ? PyMapping_Items(environment) : NULL;
    OWNED pairs = sorted_list(items);
    OWNED allowed = pairs ? PyDict_New() : NULL;
    FOR_EACH(pair, allowed ? pairs : NULL) {
        if (is_allowed(item_at(pair, 0)) && PyDict_SetItem(allowed, item_at(pair, 0), item_at(pair, 1)) < 0) {
            return NULL;
        }
    }
    return allowed ? without_secrets(allowed) : NULL;
}

static PyObject *installed_versions(void) {
    OWNED versions = Py_BuildValue("{sNsN}", "python", call_python("platform", "python_version", ""), "platform",
                                   call_python("platform", "platform", ""));
    for (size_t index = 0; versions != NULL && index < COUNT_OF(packages); index++) {
        (void)field_set(versions, packages[index], call_python("importlib.metadata", "version", "s", packages[index]));
        PyErr_Clear();
    }
    return Py_XNewRef(versions);
}

/* `groups` maps a name to a dict of settings. */
static PyObject *settings_text(PyObject *groups) {
    OWNED pairs = groups ? PyDict_Items(groups) : NULL;
    OWNED kept = pairs ? PyDict_New() : NULL;
    FOR_EACH(pair, pairs) {
        if (field_set(kept, bytes_of(item_at(pair, 0)), without_secrets(item_at(pair, 1))) < 0) {
            return NULL;
        }
    }
    return json_text(kept, JSON_INDENTED);
}

void environment_collect(Collection *collection) {
    static const char here[] = "the process that collected the bundle";
    OWNED versions = Py_BuildValue("{sOsN}", "failed", collection->versions, "collector", installed_versions());
    collection_add(collection, "versions.json", "versions", json_text(versions, JSON_INDENTED), NULL);
    OWNED environment = PyErr_Occurred() ? NULL : allowed_environment();
    collection_add(collection, "environment.json", "environment variables", json_text(environment, JSON_INDENTED),
                   here);
    if (PyErr_Occurred()) {
        return;
    }
    OWNED settings = collection->settings ? Py_NewRef(collection->settings)
                                          : call_python("sotdb.adapters.settings", "of", "O",
                                                        or_none(collection->cause->event->translator));
    if (settings != Py_None) {
        collection_add(collection, "settings.json", "the framework's settings", settings_text(settings),
                       collection->settings ? "the log" : here);
    }
}
