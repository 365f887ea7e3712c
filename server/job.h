/* One request on its way through the server: checked on the session's thread, run on any thread,
 * and answered on the session's thread again. */
#pragma once

#include "protocol/envelope.h"
#include "server/lanes.h"

struct job {
    enum job_kind {
        JOB_REQUEST,
        JOB_CLOSING, /* It only closes its lane's subject. */
        JOB_WATCH,   /* It waits for a target's next event, and makes a notification of it. */
    } kind;
    struct session *session;
    struct service *service;
    unsigned client;                /* For the log. */
    const atomic_bool *is_unwanted; /* The client has gone. */
    struct message *message;        /* These three are for a request. */
    struct request request;
    const struct method *method;
    struct lane *lane;           /* NULL if the method stands alone, and once the job waits. */
    struct run_monitor *monitor; /* A job with this and no lane waits. */
    uint64_t mark;
    int64_t wake_time;
    struct function_search *search; /* While it is set, the job goes in and out of its lane. */
    int handle;
    GString *response;
    bool has_waited;
    bool has_failed;
};

/* Sets `response`. It may block, if the job has a lane or a monitor. */
void job_run(struct job *job);

static inline bool job_is_waiting(const struct job *job) {
    return job->monitor && !job->lane;
}

/* For a job that is waiting: true if job_run would not block even before `wake_time`. */
bool job_has_news(const struct job *job);

void job_fail(struct job *job, const struct error *error);
