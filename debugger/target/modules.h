/* debugger/target/modules.h: which module of a model (a torch Module or a Paddle Layer) each frame belongs to.
 *
 * A frame belongs to its `self`. A module's *path*, such as "encoder.layer.3.attention", leads to it from the outermost
 * module that is being called, or from a global model that holds that one. No code of the program's runs. */
#pragma once

#include "debugger/target/target.h"

/* Sets `module_class` and `module` in each frame of `stack`, which lists the target's frames from the innermost out.
 * The outermost module has a class and no path. Leaves no error set. */
void modules_name_frames(Target *target, PyObject *stack);

/* Gives an event the module of the frame of its stack that it is placed in, if there is one. */
void modules_name_event(EventRecord *event);

/* " of Attention (encoder.layer.3.attention)", or less as less is known, to follow a function's name. Temporary. */
const char *module_text(PyObject *module_class, PyObject *module);
