#include "translator/libraries/libraries.h"

const LibraryTable paddle_table = {.module = "paddle"};
