/* vm/file_roles.h: whose code a file holds, judged by its path alone, so that a log from another machine and a live
 * run agree. */
#pragma once

#include <stdbool.h>

/* What follows the folder of installed packages, or the standard library's, as in "torch/optim/adam.py". The result
 * points into `path`, and is NULL for any other file. */
const char *path_from_package(const char *path);

/* Whether the file is in a folder of installed packages. */
bool path_is_installed(const char *path);

/* Whether the file is the standard library's or an array framework's, which a user does not edit. The files of every
 * other package, such as a library of models, are *model code*, like the user's own. */
bool path_is_library(const char *path);
