/* Keeps text from a target or a user from acting on a terminal. */
#pragma once

#define TERMINAL_CLEAR_LINE "\r\033[K"

/* Valid UTF-8 in which control and formatting characters are spelled out, as in "\u001b". Free it
 * with g_free. */
char *terminal_text(const char *text);
