/* The JSON-RPC methods. Adding one takes a function and a row in the table. */
#pragma once

#include "server/function_search.h"

struct method_call {
    struct service *service;
    const cJSON *parameters; /* They have passed the check. May be NULL. */
    struct target *target;   /* These are set if the method has a subject. */
    struct labels *labels;
    enum thread_state state; /* The target's, checked just now. */
    int handle;
    struct run_monitor *monitor; /* These are set for a method that waits. */
    uint64_t mark;
    int64_t deadline;
    const struct function_search *search; /* If it was for a function. It is over. */
    GString *out;                         /* The method appends its result. */
};

typedef bool method_body(struct method_call *call, struct error *error);

enum {
    MAX_PARAMETER_TABLES = 10,
    MAX_READ_LENGTH = 16 << 20,
};

struct method {
    const char *name;
    const char *summary; /* These two are for rpc.discover. */
    const char *result;
    enum {
        METHOD_STANDS_ALONE, /* It must not block: it runs on the event loop. */
        METHOD_OPENS_SUBJECT,
        METHOD_USES_SUBJECT,
        METHOD_CLOSES_SUBJECT,
        METHOD_WAITS, /* It takes its turn, and then runs outside the lane with only a monitor. */
    } role;
    method_body *run;
    const struct parameter *parameters[MAX_PARAMETER_TABLES + 1];
};

const struct method *method_find(const char *name, struct error *error);

/* Puts what the target says may be missing into the result, after the member that ends at
 * `position`. Some of it is known only once the addresses have been named. */
void insert_warnings(const struct method_call *call, size_t position);

/* methods.c */
method_body run_discover;
/* server_methods.c */
method_body run_hello, run_stats;
/* target_methods.c */
method_body run_attach, run_detach, run_pause, run_resume, run_read_memory;
/* run_events.c */
method_body run_wait;
/* stack_methods.c */
method_body run_threads, run_frames, run_stacks, run_unwind;
/* code_methods.c */
method_body run_modules, run_symbolize, run_explain;
