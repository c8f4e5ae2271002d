#include "debugger/target/checks.h"

CheckSettings check_settings;
