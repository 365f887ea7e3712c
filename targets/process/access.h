/* Says why the kernel refused access to a process, and what to do about it. */
#pragma once

#include "support/error.h"

#include <stdint.h>
#include <sys/types.h>

/* What the kernel's decision rests on. */
struct access_facts {
    int pid;
    int tracer_pid; /* Set only when a stop was refused: reading works under another tracer. */
    int yama_scope; /* 0 where there is no Yama. */
    uid_t our_uid;
    uid_t their_uid; /* One that is not ours, if they have one. */
    bool is_same_group;
    bool is_dumpable;
    bool is_ourselves;
    uint64_t our_capabilities;
    uint64_t their_capabilities;
};

void access_explain(const struct access_facts *facts, struct error *error);

/* Gathers the facts about one thread, and explains. */
void access_explain_refusal(int process, int pid, int tid, bool was_stop, struct error *error);
