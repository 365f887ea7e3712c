/* What the handlers of DAP requests share. All of it belongs to one thread. */
#pragma once

#include "server/dap/child.h"
#include "server/dap/stop.h"
#include "server/dap/wire.h"

struct adapter {
    struct service *service;
    struct rlimit first_open_files; /* The limit before stackd raised it. */
    struct wire wire;
    struct dialect dialect;
    bool is_configured; /* Until then, the editor hears of no stop and no exit. */
    bool has_refused_breakpoints;
    bool is_done;
    struct backend *backend; /* NULL unless there is a target. */
    struct child *child;     /* Set if that was launched. */
    bool is_core;
    struct stop *stop; /* NULL unless the editor has been told that the target is stopped. */
    int crashed_tid;   /* These two are for such a stop. */
    int focus_tid;
    int last_frame_id;
};

struct dap_call {
    struct adapter *adapter;
    const cJSON *arguments; /* Checked against the tables of the request, if it has any. */
    GString *body;          /* The handler appends the response's members. */
    /* The handler may set it. It sends the events that must follow the response. */
    void (*then)(struct adapter *adapter);
};

typedef bool dap_handler(struct dap_call *call, struct error *error);

/* requests.c */
void dap_answer(struct adapter *adapter, const cJSON *request);

/* lifetime.c */
dap_handler dap_initialize, dap_attach, dap_launch, dap_configuration_done, dap_disconnect;
/* Lets the target go, if there is one. `kills` ends it, if it was launched. */
void dap_release(struct adapter *adapter, bool kills);

/* run_state.c */
dap_handler dap_pause, dap_continue, dap_exception_info;
/* Tells the editor of a stop or an end that it has not heard of. */
void dap_catch_up(struct adapter *adapter);
/* Sends `stopped`, if the target is stopped. */
void dap_repeat_stop(struct adapter *adapter);

/* views.c */
dap_handler dap_threads, dap_stack_trace, dap_scopes, dap_variables, dap_modules, dap_read_memory;

/* refusals.c */
dap_handler dap_step, dap_evaluate, dap_source, dap_set_breakpoints, dap_set_exception_breakpoints;
