#include "vm/file_roles.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The first row that a path from its package starts with decides. */
static const struct {
    const char *prefix;
    bool is_library;
} packages[] = {
    {"paddle/vision/models/", false},
    {"torch/", true},
    {"functorch/", true},
    {"paddle/", true},
    {"numpy/", true},
    {"sotdb/", true},
    {"typing_extensions.py", true},
};

/* These mark a framework that runs from a checkout or from a build's tree. */
static const char *const framework_marks[] = {"/torch/_dynamo/", "/torch/nn/modules/", "/torch/nn/functional.py",
                                              "/torch/optim/",   "/paddle/nn/layer/",  "/paddle/jit/sot/"};

static const char *after_last(const char *path, const char *piece) {
    const char *rest = NULL;
    for (const char *found = strstr(path, piece); found != NULL; found = strstr(found + 1, piece)) {
        rest = found + strlen(piece);
    }
    return rest;
}

static const char *within_packages(const char *path) {
    const char *rest = after_last(path, "site-packages/");
    return rest != NULL ? rest : after_last(path, "dist-packages/");
}

static const char *within_standard_library(const char *path) {
    const char *version = after_last(path, "/lib/python3.");
    version = version != NULL ? version : after_last(path, "/lib64/python3.");
    const char *slash = version != NULL ? strchr(version, '/') : NULL;
    return slash != NULL ? slash + 1 : NULL;
}

const char *path_from_package(const char *path) {
    const char *rest = within_packages(path);
    return rest != NULL ? rest : within_standard_library(path);
}

bool path_is_installed(const char *path) {
    return within_packages(path) != NULL;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether a file is in a torch that is installed in a folder of any name, as by `pip install --target`. */
static bool is_within_torch(const char *path) {
    const char *rest = after_last(path, "/torch/");
    if (rest == NULL) {
        return false;
    }
    char dynamo[PATH_MAX];
    (void)snprintf(dynamo, sizeof dynamo, "%.*s_dynamo", (int)(rest - path), path);
    return access(dynamo, F_OK) == 0;
}

bool path_is_library(const char *path) {
    const char *installed = within_packages(path);
    if (installed != NULL) {
        for (size_t index = 0; index < sizeof packages / sizeof *packages; index++) {
            if (starts_with(installed, packages[index].prefix)) {
                return packages[index].is_library;
            }
        }
        return false;
    }
    for (size_t index = 0; index < sizeof framework_marks / sizeof *framework_marks; index++) {
        if (strstr(path, framework_marks[index]) != NULL) {
            return true;
        }
    }
    return starts_with(path, "<frozen ") || within_standard_library(path) != NULL || is_within_torch(path);
}
