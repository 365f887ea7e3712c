/* A session's subjects, and which of them a request is for. For the session's thread. */
#pragma once

#include "server/methods.h"

/* A subject, and the jobs that wait their turn for it. */
struct lane {
    struct subject subject; /* For the running job alone. */
    int handle;             /* 0 for a lane that serves one-off questions. */
    char *key;              /* Set for such a lane. */
    GQueue jobs;            /* The first is running. */
    bool is_closing;        /* No handle or key leads to it any more. */
};

struct lanes {
    struct service *service;
    GHashTable *by_handle;
    GQueue one_offs; /* Least recently used first. */
    int last_handle;
};

void lanes_init(struct lanes *lanes, struct service *service);

/* Every lane must have been destroyed. */
void lanes_deinit(struct lanes *lanes);

/* The lane for a request that has a subject, which is made if need be. `parameters` have passed the
 * check. */
struct lane *lanes_choose(struct lanes *lanes, const struct method *method, const cJSON *parameters,
                          struct error *error);

/* NULL if no lane has this handle. */
struct lane *lanes_find(const struct lanes *lanes, int handle);

/* A lane of one-off questions that there is no longer room for, or NULL. */
struct lane *lanes_surplus(const struct lanes *lanes);

/* Those that are not closing. The caller frees the list. */
GList *lanes_list(const struct lanes *lanes);

/* The lane is then closing. May be repeated. */
void lanes_forget(struct lanes *lanes, struct lane *lane);

/* For a lane that is closing, and has no jobs. */
void lane_destroy(struct lanes *lanes, struct lane *lane);

/* Fails, for a handle that leads to no target. */
bool lane_refuse_handle(int handle, struct error *error);
