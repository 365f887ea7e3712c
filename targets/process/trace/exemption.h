/* The programs that would not work as usual under a tracer, and so must be let go. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum exemption {
    EXEMPT_NOT,
    EXEMPT_SANITIZER,  /* LeakSanitizer traces the program's own threads when it exits. */
    EXEMPT_DEBUGGER,   /* It calls ptrace, which it could not do to children that we trace. */
    EXEMPT_PRIVILEGED, /* It is setuid or the like, which the kernel ignores under our tracing. */
};

/* Remembers the answer for each executable. Free it with g_hash_table_unref. */
GHashTable *exemption_cache_create(void);

enum exemption exemption_of(int tid, GHashTable *cache);

/* For the tracer of a process that is stopped at the end of an exec. Once it is detached, it will
 * begin by making that exec again, and so get the privileges that it was denied. */
void exemption_repeat_exec(int pid);
