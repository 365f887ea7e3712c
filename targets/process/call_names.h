/* The names of system calls. Thread-safe. */
#pragma once

#include "support/reader.h"
#include "targets/wait.h"

/* The name lives for ever. */
const char *call_name_of_number(const struct arch *arch, int64_t number);

/* Likewise. Where one call stands for many, as socketcall does, it is the name of
 * the one that is meant, and `call` is given that one's arguments. */
const char *call_name(const struct arch *arch, struct reader *memory, struct system_call *call);
