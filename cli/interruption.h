/* Puts off the signals that ask stackd to stop, so that a command can finish in good order. */
#pragma once

/* From now on such a signal is only noted. The same one again ends the program at once. */
void interruption_defer(void);

/* The last signal that was noted, or 0. */
int interruption_signal(void);

/* Ends the deferral. A signal that was noted takes effect now. */
void interruption_allow(void);
