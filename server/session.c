#include "server/session.h"

#include "server/log.h"
#include "targets/run_monitor.h"

enum {
    /* Subjects of one-off questions stay open, so that a repeat is as fast as with a handle. */
    MAX_ONE_OFF_LANES = 8,
    MAX_WAITS = 1024,
    MAX_BATCH_REPLY_SIZE = 256 << 20,
    MAX_SHORT_RESPONSE_SIZE = 4096, /* Those of attach and pause are never withheld. */
};

/* A single request or a batch, until all of it has been answered. */
struct message {
    cJSON *tree;
    size_t size;
    size_t open_count;
    GString *reply; /* NULL while nothing needs to be said. */
};

struct session {
    struct service *service;
    struct session_host *host;
    GHashTable *handles;  /* To lanes. */
    GQueue one_off_lanes; /* Least recently used first. */
    unsigned client;
    int last_handle;
    size_t open_size;
    size_t job_count;
    size_t wait_count;  /* Of those jobs, the requests that wait, */
    size_t watch_count; /* and the ones that wait for events. */
    atomic_bool is_client_gone;
};

struct session *session_create(struct service *service, struct session_host *host) {
    struct session *session = g_new(struct session, 1);
    *session = (struct session){service, host, g_hash_table_new(NULL, NULL),
                                .client = ++service->last_client};
    service->session_count++;
    return session;
}

void session_destroy(struct session *session) {
    session->service->session_count--;
    g_hash_table_unref(session->handles);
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

static struct job *job_create(struct session *session, struct message *message) {
    struct job *job = g_new(struct job, 1);
    *job = (struct job){session,         session->service,
                        session->client, &session->is_client_gone,
                        message,         .response = g_string_new(NULL)};
    session->job_count++;
    return job;
}

static void enqueue(struct job *job, struct lane *lane) {
    job->lane = lane;
    g_queue_push_tail(&lane->jobs, job);
    if (lane->jobs.length == 1)
        job->session->host->start(job->session->host, job);
}

static void forget_lane(struct session *session, struct lane *lane) {
    lane->is_closing = true;
    g_hash_table_remove(session->handles, GINT_TO_POINTER(lane->handle));
    g_queue_remove(&session->one_off_lanes, lane);
}

static void close_lane(struct session *session, struct lane *lane) {
    forget_lane(session, lane);
    enqueue(job_create(session, NULL), lane);
}

void session_close(struct session *session, bool is_client_gone) {
    if (is_client_gone)
        session->is_client_gone = true;
    g_autoptr(GList) lanes = g_list_concat(g_hash_table_get_values(session->handles),
                                           g_list_copy(session->one_off_lanes.head));
    for (GList *item = lanes; item; item = item->next)
        close_lane(session, item->data);
}

static struct lane *lane_create(struct service *service, struct error *error) {
    if (service->lane_count >= MAX_LANES) {
        error_format(error, ERROR_LIMIT,
                     "the server is at its limit of %d targets; some client must detach one first",
                     MAX_LANES);
        return NULL;
    }
    service->lane_count++;
    return g_new0(struct lane, 1);
}

/* Handles count up from 1 as `attach` requests arrive, so a client can send requests for a target
 * without waiting for the reply. So one that is refused uses up its number too. */
static struct lane *lane_for_attach(struct session *session, struct error *error) {
    session->last_handle += session->last_handle < INT32_MAX;
    if (g_hash_table_size(session->handles) == MAX_TARGETS || session->last_handle == INT32_MAX) {
        error_format(error, ERROR_LIMIT, "a connection may have %d targets; detach one first",
                     MAX_TARGETS);
        return NULL;
    }
    struct lane *lane = lane_create(session->service, error);
    if (!lane)
        return NULL;
    lane->handle = session->last_handle;
    g_hash_table_insert(session->handles, GINT_TO_POINTER(lane->handle), lane);
    return lane;
}

static struct lane *lane_for_handle(struct session *session, const cJSON *parameters,
                                    struct error *error) {
    const char *option = subject_opening_parameter(parameters);
    if (option) {
        error_format(error, ERROR_INVALID_PARAMS, "with a \"target\", give \"%s\" to attach",
                     option);
        return NULL;
    }
    int handle = (int)json_integer(parameters, "target");
    struct lane *lane = g_hash_table_lookup(session->handles, GINT_TO_POINTER(handle));
    if (!lane)
        job_refuse_handle(handle, error);
    return lane;
}

static int compare_key(const void *lane, const void *key) {
    return strcmp(((const struct lane *)lane)->key, key);
}

static struct lane *lane_for_one_off(struct session *session, const cJSON *parameters,
                                     struct error *error) {
    GQueue *lanes = &session->one_off_lanes;
    g_autofree char *key = subject_key(parameters);
    GList *item = g_queue_find_custom(lanes, key, compare_key);
    struct lane *lane = item ? item->data : lane_create(session->service, error);
    if (!lane)
        return NULL;
    if (item)
        g_queue_delete_link(lanes, item);
    else
        lane->key = g_steal_pointer(&key);
    if (lanes->length == MAX_ONE_OFF_LANES)
        close_lane(session, lanes->head->data);
    g_queue_push_tail(lanes, lane);
    return lane;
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
    struct lane *lane = method->role == METHOD_OPENS_SUBJECT ? lane_for_attach(session, error)
                        : parameter_get(parameters, "target")
                            ? lane_for_handle(session, parameters, error)
                            : lane_for_one_off(session, parameters, error);
    if (!lane)
        return false;
    if (method->role == METHOD_CLOSES_SUBJECT)
        forget_lane(session, lane);
    enqueue(job, lane);
    return true;
}

static void start_request(struct session *session, struct message *message, const cJSON *item) {
    static const cJSON null_id = {.type = cJSON_NULL};
    struct job *job = job_create(session, message);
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

static void add_to_reply(struct message *message, GString *response) {
    if (!message->reply) {
        message->reply =
            cJSON_IsArray(message->tree) ? g_string_prepend_c(response, '[') : response;
        return;
    }
    g_string_append_len(g_string_append_c(message->reply, ','), response->str,
                        (gssize)response->len);
    g_string_free(response, true);
}

static void release_message(struct session *session, struct message *message) {
    if (--message->open_count > 0)
        return;
    if (message->reply && cJSON_IsArray(message->tree))
        g_string_append_c(message->reply, ']');
    if (message->reply)
        session->host->send(session->host, message->reply);
    session->open_size -= message->size;
    cJSON_Delete(message->tree);
    g_free(message);
}

void session_refuse(struct session *session, const struct error *error) {
    GString *response = g_string_new(NULL);
    log_refusal(session->client, "a message", error);
    envelope_append_error(response, NULL, error);
    session->host->send(session->host, response);
}

void session_receive(struct session *session, struct bytes text) {
    struct error error;
    cJSON *tree = envelope_parse(text, &error);
    if (!tree || !envelope_check_batch(tree, &error)) {
        cJSON_Delete(tree);
        session_refuse(session, &error);
        return;
    }
    struct message *message = g_new(struct message, 1);
    *message = (struct message){tree, text.size, .open_count = 1};
    session->open_size += text.size;
    for (const cJSON *item = cJSON_IsArray(tree) ? tree->child : tree; item; item = item->next)
        start_request(session, message, item);
    release_message(session, message);
}

static void advance_lane(struct session *session, const struct job *job) {
    struct lane *lane = job->lane;
    if (job->has_failed && job->method->role == METHOD_OPENS_SUBJECT)
        forget_lane(session, lane);
    g_queue_pop_head(&lane->jobs);
    if (lane->jobs.head) {
        session->host->start(session->host, lane->jobs.head->data);
    } else if (lane->is_closing) {
        session->service->lane_count--;
        g_free(lane->key);
        g_free(lane);
    }
}

/* A batch's reply is held until it is whole, so a short request could take all memory. */
static void limit_batch_reply(struct job *job) {
    if (job->has_failed || !job->message->reply ||
        job->message->reply->len < MAX_BATCH_REPLY_SIZE ||
        job->response->len < MAX_SHORT_RESPONSE_SIZE)
        return;
    struct error error;
    error_format(&error, ERROR_LIMIT,
                 "the batch's reply is past the limit of %d MiB; send this request by itself",
                 MAX_BATCH_REPLY_SIZE >> 20);
    job_fail(job, &error);
}

/* True if the job goes on outside its lane, so that `pause` and `detach` can get by. */
static bool start_waiting(struct session *session, struct job *job) {
    if (session->wait_count == MAX_WAITS) {
        struct error error;
        error_format(&error, ERROR_LIMIT, "a connection may have %d waits at once", MAX_WAITS);
        job_fail(job, &error);
        return false;
    }
    advance_lane(session, job);
    job->lane = NULL;
    session->wait_count++;
    session->host->start(session->host, job);
    return true;
}

static void start_watching(struct session *session, struct job *after) {
    struct job *job = job_create(session, NULL);
    job->monitor = g_steal_pointer(&after->monitor);
    job->handle = after->handle;
    job->wake_time = G_MAXINT64;
    session->watch_count++;
    session->host->start(session->host, job);
}

/* For the next look of a search. False if the target has been let go meanwhile. */
static bool return_to_lane(struct session *session, struct job *job) {
    struct lane *lane = g_hash_table_lookup(session->handles, GINT_TO_POINTER(job->handle));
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
    if (!job->method) {
        session->watch_count--;
        if (job->response->len > 0) {
            session->host->send(session->host, g_string_new(job->response->str));
            start_watching(session, job);
        }
    } else if (job->method->role == METHOD_OPENS_SUBJECT) {
        if (session->host->takes_notifications)
            start_watching(session, job);
    } else if (!job->lane) {
        session->wait_count--;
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
        limit_batch_reply(job);
        add_to_reply(job->message, job->response);
    } else {
        g_string_free(job->response, true);
    }
    if (job->message)
        release_message(session, job->message);
    if (job->lane)
        advance_lane(session, job);
    session->job_count--;
    g_free(job);
}
