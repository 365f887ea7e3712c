/* One client's conversation: its messages, its targets and its replies. It knows nothing of sockets
 * or threads. All of it runs on one thread, the host's.
 *
 * Requests for one target run in order, and requests for different targets side by side. */
#pragma once

#include "server/job.h"

struct session;

struct session_host {
    /* Has job_run called, on any thread, and then session_finish_job on the host's. */
    void (*start)(struct session_host *host, struct job *job);
    /* Takes over the text of a response. */
    void (*send)(struct session_host *host, GString *response);
    bool takes_notifications; /* Then `start` must not wait for the job. */
    /* If set, it can refuse a request whose parameters have passed their check. */
    bool (*permits)(struct session_host *host, const struct request *request, struct error *error);
};

struct session *session_create(struct service *service, struct session_host *host);

/* The session must have been closed, and have no jobs. */
void session_destroy(struct session *session);

void session_receive(struct session *session, struct bytes text);

/* Answers input that could not be cut into a message. */
void session_refuse(struct session *session, const struct error *error);

void session_finish_job(struct job *job);
size_t session_job_count(const struct session *session);

/* Leaves out the jobs that wait for a target to stop, which may need a later request to end. */
size_t session_busy_count(const struct session *session);

/* The size of the messages that have yet to be answered. */
size_t session_open_size(const struct session *session);

/* Releases every target, after the requests already received or, if the client is gone, instead of
 * them. May be repeated. */
void session_close(struct session *session, bool is_client_gone);
