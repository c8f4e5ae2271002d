/* debugger/commands/terminal_modes.h: gives the terminal its usual modes back when a signal stops or ends the prompt.
 *
 * libedit's EL_SIGNAL does the same, but then sends the signal on to the whole process group, so that killing sotdb
 * would kill the script that started it too. */
#pragma once

#include <stdbool.h>
#include <termios.h>

/* Starts to guard the terminal. Call it on the thread that reads, once `terminal` is in the editor's modes. A signal
 * that the program handles or ignores is left to the program. */
void terminal_modes_guard(int terminal, const struct termios *usual);
void terminal_modes_release(void);

/* Whether the process has been continued since the last call, and so the line must be drawn again. Being continued
 * interrupts the reading thread's wait. */
bool terminal_modes_take_resumption(void);
