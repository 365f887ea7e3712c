#include "server/session.h"

#include "server/log.h"
#include "server/message.h"
#include "targets/run_monitor.h"

enum {
    MAX_WAITS = 1024
};

struct session {
    struct service *service;
    struct session_host *host;
    struct lanes lanes;
    unsigned client;
    size_t open_size;
    size_t job_count;
    size_t wait_count;  /* Of those jobs, the requests that wait, */
    size_t watch_count; /* and the ones that wait for events. */
    atomic_bool is_client_gone;
};

struct session *session_create(struct service *service, struct session_host *host) {
    struct session *session = g_new(struct session, 1);
    *session = (struct session){service, host, .client = ++service->last_client};
    lanes_init(&session->lanes, service);
    service->session_count++;
    return session;
}

void session_destroy(struct session *session) {
    session->service->session_count--;
    lanes_deinit(&session->lanes);
    g_free(session);
}

size_t session_job_count(const struct session *session) {
    return session->job_count;
}

size_t session_busy_count(const struct session *session) {
    return session->job_count - session->wait_count - session->watch_count;
}

size_t session_open_size(const struct session *session) {
    return session->open_size;
}

static struct job *job_create(struct session *session, enum job_kind kind) {
    struct job *job = g_new(struct job, 1);
    *job = (struct job){kind,
                        session,
                        session->service,
                        session->client,
                        &session->is_client_gone,
                        .response = g_string_new(NULL)};
    session->job_count++;
    return job;
}

static void enqueue(struct job *job, struct lane *lane) {
    job->lane = lane;
    g_queue_push_tail(&lane->jobs, job);
    if (lane->jobs.length == 1)
        job->session->host->start(job->session->host, job);
}

static void close_lane(struct session *session, struct lane *lane) {
    lanes_forget(&session->lanes, lane);
    enqueue(job_create(session, JOB_CLOSING), lane);
}

void session_close(struct session *session, bool is_client_gone) {
    if (is_client_gone)
        session->is_client_gone = true;
    g_autoptr(GList) lanes = lanes_list(&session->lanes);
    for (GList *item = lanes; item; item = item->next)
        close_lane(session, item->data);
}

static bool dispatch(struct job *job, struct error *error) {
    struct session *session = job->session;
    const cJSON *parameters = job->request.parameters;
    const struct method *method = job->method = method_find(job->request.method, error);
    if (!method || !parameters_check(method->name, method->parameters, parameters, error))
        return false;
    if (session->host->permits && !session->host->permits(session->host, &job->request, error))
        return false;
    if (method->role == METHOD_STANDS_ALONE) {
        job_run(job);
        session_finish_job(job);
        return true;
    }
    struct lane *lane = lanes_choose(&session->lanes, method, parameters, error);
    if (!lane)
        return false;
    struct lane *surplus = lanes_surplus(&session->lanes);
    if (surplus)
        close_lane(session, surplus);
    if (method->role == METHOD_CLOSES_SUBJECT)
        lanes_forget(&session->lanes, lane);
    enqueue(job, lane);
    return true;
}

static void start_request(struct session *session, struct message *message, const cJSON *item) {
    static const cJSON null_id = {.type = cJSON_NULL};
    struct job *job = job_create(session, JOB_REQUEST);
    job->message = message;
    message->open_count++;
    session->service->request_count++;
    struct error error;
    bool is_valid = envelope_read_request(item, &job->request, &error);
    if (is_valid && dispatch(job, &error))
        return;
    /* Only a valid request with no id is a notification, which goes unanswered. */
    if (!is_valid && !job->request.id)
        job->request.id = &null_id;
    job_fail(job, &error);
    session_finish_job(job);
}

static void release_message(struct session *session, struct message *message) {
    if (--message->open_count > 0)
        return;
    session->open_size -= message->size;
    GString *reply = message_finish(message);
    if (reply)
        session->host->send(session->host, reply);
}

void session_refuse(struct session *session, const struct error *error) {
    GString *response = g_string_new(NULL);
    log_refusal(session->client, "a message", error);
    envelope_append_error(response, NULL, error);
    session->host->send(session->host, response);
}

void session_receive(struct session *session, struct bytes text) {
    struct error error;
    struct message *message = message_create(text, &error);
    if (!message) {
        session_refuse(session, &error);
        return;
    }
    message->open_count = 1; /* Some requests are answered before the next has been started. */
    session->open_size += text.size;
    for (const cJSON *item = message_first_request(message); item; item = item->next)
        start_request(session, message, item);
    release_message(session, message);
}

static void advance_lane(struct session *session, const struct job *job) {
    struct lane *lane = job->lane;
    if (job->has_failed && job->method->role == METHOD_OPENS_SUBJECT)
        lanes_forget(&session->lanes, lane);
    g_queue_pop_head(&lane->jobs);
    if (lane->jobs.head)
        session->host->start(session->host, lane->jobs.head->data);
    else if (lane->is_closing)
        lane_destroy(&session->lanes, lane);
}

/* True if the job goes on outside its lane, so that `pause` and `detach` can get by. */
static bool start_waiting(struct session *session, struct job *job) {
    if (!job->has_waited && session->wait_count == MAX_WAITS) {
        struct error error;
        error_format(&error, ERROR_LIMIT, "a connection may have %d waits at once", MAX_WAITS);
        job_fail(job, &error);
        return false;
    }
    /* A search counts as a wait even while it is back in its lane. Enough of them would otherwise
     * keep the client from being heard, and so from ending them. */
    session->wait_count += !job->has_waited;
    job->has_waited = true;
    advance_lane(session, job);
    job->lane = NULL;
    session->host->start(session->host, job);
    return true;
}

static void start_watching(struct session *session, struct job *after) {
    struct job *job = job_create(session, JOB_WATCH);
    job->monitor = g_steal_pointer(&after->monitor);
    job->handle = after->handle;
    job->wake_time = G_MAXINT64;
    session->watch_count++;
    session->host->start(session->host, job);
}

/* For the next look of a search. False if the target has been let go meanwhile. */
static bool return_to_lane(struct session *session, struct job *job) {
    struct lane *lane = lanes_find(&session->lanes, job->handle);
    if (lane) {
        enqueue(job, lane);
        return true;
    }
    struct error error;
    error_format(&error, ERROR_UNKNOWN_TARGET, "the target was detached during the wait");
    job_fail(job, &error);
    return false;
}

/* True if the job is not over. */
static bool follow_monitor(struct session *session, struct job *job) {
    if (job->kind == JOB_WATCH) {
        session->watch_count--;
        if (job->response->len > 0) {
            session->host->send(session->host, g_string_new(job->response->str));
            start_watching(session, job);
        }
    } else if (job->method->role == METHOD_OPENS_SUBJECT) {
        if (session->host->takes_notifications)
            start_watching(session, job);
    } else if (!job->lane) {
        if (job->search && return_to_lane(session, job))
            return true;
    } else if (start_waiting(session, job)) {
        return true;
    }
    g_clear_pointer(&job->search, function_search_destroy);
    g_clear_pointer(&job->monitor, run_monitor_release);
    return false;
}

void session_finish_job(struct job *job) {
    struct session *session = job->session;
    if (job->monitor && follow_monitor(session, job))
        return;
    if (job->request.id) {
        struct error error;
        if (!job->has_failed && !message_has_room(job->message, job->response, &error))
            job_fail(job, &error);
        message_add_response(job->message, job->response);
    } else {
        g_string_free(job->response, true);
    }
    if (job->message)
        release_message(session, job->message);
    if (job->lane)
        advance_lane(session, job);
    session->wait_count -= job->has_waited;
    session->job_count--;
    g_free(job);
}
