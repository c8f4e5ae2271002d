/* debugger/commands/prompt.h: reading a line from a person, with editing, history and completion. */
#pragma once

typedef enum { PROMPT_LINE, PROMPT_CANCELLED, PROMPT_END } PromptResult;

/* Asks at console_terminal(), with the GIL released, or through the console's relay. For PROMPT_LINE, `*line` is the
 * caller's to free. */
PromptResult prompt_read(const char *prompt, char **line);
