/* debugger/triage/collect/environment.c: versions, settings and environment variables, and no secret among them. */
#include "debugger/triage/collect/collection.h"

#include "debugger/triage/input.h"

enum { SHORTEST_SECRET = 8 };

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

static const char *const secret_words[] = {"TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL",
                                           "AUTH",  "COOKIE", "_KEY",  "APIKEY",     "_PASS"};

static const char *const packages[] = {"sotdb",       "numpy", "torch", "triton", "paddlepaddle", "paddlepaddle-gpu",
                                       "transformers"};

static bool is_secret_name(const char *name) {
    for (size_t index = 0; index < COUNT_OF(secret_words); index++) {
        if (strcasestr(name, secret_words[index]) != NULL) {
            return true;
        }
    }
    return false;
}

/* A name may be innocent while its value is an address with a password. */
static bool is_secret(PyObject *name, PyObject *value) {
    Slice parts[PARTS_LIMIT];
    return PyUnicode_Check(value) &&
           (is_secret_name(bytes_of(name)) || slice_match(slice_of(bytes_of(value)), "*://*@*", parts));
}

static bool is_allowed(PyObject *name) {
    Slice parts[PARTS_LIMIT];
    for (size_t index = 0; index < COUNT_OF(allowed_variables); index++) {
        if (slice_match(slice_of(bytes_of(name)), allowed_variables[index], parts)) {
            return true;
        }
    }
    return false;
}

static PyObject *variables(void) {
    OWNED environment = python_attribute("os", "environ");
    OWNED pairs = environment ? PyMapping_Items(environment) : NULL;
    return sorted_list(pairs);
}

PyObject *environment_redact(PyObject *text) {
    OWNED pairs = variables();
    OWNED mark = pairs ? string_from("[removed]") : NULL;
    OWNED result = mark ? Py_NewRef(text) : NULL;
    FOR_EACH(pair, pairs) {
        PyObject *value = item_at(pair, 1);
        if (result != NULL && is_secret(item_at(pair, 0), value) && PyUnicode_GET_LENGTH(value) >= SHORTEST_SECRET) {
            Py_SETREF(result, PyUnicode_Replace(result, value, mark, -1));
        }
    }
    return Py_XNewRef(result);
}

static PyObject *allowed_environment(void) {
    OWNED pairs = variables();
    OWNED kept = pairs ? PyDict_New() : NULL;
    FOR_EACH(pair, pairs) {
        PyObject *name = item_at(pair, 0), *value = item_at(pair, 1);
        if (kept == NULL || (is_allowed(name) && !is_secret(name, value) && PyDict_SetItem(kept, name, value) < 0)) {
            return NULL;
        }
    }
    return Py_XNewRef(kept);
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
static PyObject *without_secrets(PyObject *groups) {
    OWNED tables = groups ? PyDict_Values(groups) : NULL;
    FOR_EACH(table, tables) {
        OWNED pairs = PyDict_Items(table);
        FOR_EACH(pair, pairs) {
            if (is_secret(item_at(pair, 0), item_at(pair, 1)) && PyDict_DelItem(table, item_at(pair, 0)) < 0) {
                return NULL;
            }
        }
    }
    return PyErr_Occurred() ? NULL : json_text(groups, true);
}

void environment_collect(Collection *collection) {
    static const char here[] = "the process that collected the bundle";
    OWNED versions = Py_BuildValue("{sOsN}", "failed", collection->versions, "collector", installed_versions());
    collection_add(collection, "versions.json", "versions", json_text(versions, true), NULL);
    OWNED environment = PyErr_Occurred() ? NULL : allowed_environment();
    collection_add(collection, "environment.json", "environment variables", json_text(environment, true), here);
    if (PyErr_Occurred()) {
        return;
    }
    OWNED settings = collection->settings ? Py_NewRef(collection->settings)
                                          : call_python("sotdb.adapters.settings", "of", "O",
                                                        or_none(field(collection->cause, "translator")));
    if (settings != Py_None) {
        collection_add(collection, "settings.json", "the framework's settings", without_secrets(settings),
                       collection->settings ? "the log" : here);
    }
}
