/* What a stub says when its process stops or ends, and what its signal numbers mean. */
#pragma once

#include "targets/remote/stub.h"

struct stop_reply {
    enum {
        STOP_MALFORMED,
        STOP_SIGNAL,
        STOP_EXEC,
        STOP_EXITED,
        STOP_KILLED,
    } kind;
    int number; /* The signal as the stub numbers it, or the exit code. */
    int pid;    /* Each is 0 if the stub gave none. */
    int tid;
};

struct stop_reply stop_reply_parse(const char *text);

/* Such as "SIGSEGV". */
void signal_name(const struct stub *stub, int number, char *out, size_t size);

/* Whether it means that the program has crashed. */
bool signal_is_fatal(const struct stub *stub, int number);

/* Whether a stub reports a stop of its own making with it. */
bool signal_may_be_stubs(const struct stub *stub, int number);

/* If another signal comes first at the attach, gdbserver later reports its own SIGSTOP as the
 * program's. Passing that on would leave the process stopped after the detach. */
bool signal_is_withheld(const struct stub *stub, int number);

/* Queues the request that has the stub deliver all but fatal signals without asking us. */
void signals_ask_to_pass(struct stub *stub);

/* Queues the request that says which waiting signals the program gets at a detach: never the
 * SIGSTOP of the attach, and SIGTRAP only if `has_own_trap`. False if the stub has no such request,
 * and so drops them all. */
bool signals_ask_to_keep(struct stub *stub, bool has_own_trap);

bool signal_is_trap(const struct stub *stub, int number);
