#include "server/dap/backend.h"

#include "server/session.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define RESULT_OPENING "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":"

struct backend {
    struct session_host host;
    struct session *session;
    GString *response;
    struct job *watch; /* The job that waits for the next notification, and its thread. */
    GThread *watcher;
    int news;
};

static void *watch(void *context) {
    struct backend *backend = context;
    job_run(backend->watch);
    eventfd_write(backend->news, 1);
    return NULL;
}

static void start_job(struct session_host *host, struct job *job) {
    struct backend *backend = (struct backend *)host;
    if (job->kind == JOB_WATCH) {
        backend->watch = job;
        backend->watcher = g_thread_new("news", watch, backend);
        return;
    }
    job_run(job);
    session_finish_job(job);
}

static void keep_response(struct session_host *host, GString *response) {
    if (g_str_has_prefix(response->str, NOTIFICATION_OPENING))
        g_string_free(response, true);
    else
        ((struct backend *)host)->response = response;
}

int backend_news_descriptor(const struct backend *backend) {
    return backend->news;
}

void backend_take_news(struct backend *backend) {
    g_thread_join(g_steal_pointer(&backend->watcher));
    eventfd_read(backend->news, &(eventfd_t){0});
    session_finish_job(backend->watch);
}

static void read_error(const GString *response, struct error *error) {
    g_autoptr(cJSON) whole = cJSON_Parse(response->str);
    const cJSON *fault = cJSON_GetObjectItem(whole, "error");
    error_format(error, error_kind_of(json_integer(fault, "code")), "%s",
                 json_string(fault, "message"));
}

static GString *call(struct backend *backend, const char *method, const char *parameters,
                     struct error *error) {
    g_autofree char *request = g_strconcat("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"", method,
                                           "\",\"params\":", parameters, "}", NULL);
    session_receive(backend->session, (struct bytes){(uint8_t *)request, strlen(request)});
    g_autoptr(GString) response = g_steal_pointer(&backend->response);
    if (!g_str_has_prefix(response->str, RESULT_OPENING)) {
        read_error(response, error);
        return NULL;
    }
    g_string_erase(g_string_truncate(response, response->len - 1), 0, strlen(RESULT_OPENING));
    return g_steal_pointer(&response);
}

GString *backend_call_for_text(struct backend *backend, const char *method, const char *members,
                               struct error *error) {
    g_autofree char *parameters =
        g_strconcat("{\"target\":1", *members ? "," : "", members, "}", NULL);
    return call(backend, method, parameters, error);
}

cJSON *backend_call(struct backend *backend, const char *method, const char *members,
                    struct error *error) {
    g_autoptr(GString) text = backend_call_for_text(backend, method, members, error);
    return text ? cJSON_Parse(text->str) : NULL;
}

struct backend *backend_attach(struct service *service, const cJSON *parameters, cJSON **result,
                               struct error *error) {
    int news = eventfd(0, EFD_CLOEXEC);
    if (news < 0) {
        error_format(error, ERROR_SYSTEM, "cannot attach: %s", g_strerror(errno));
        return NULL;
    }
    struct backend *backend = g_new(struct backend, 1);
    *backend = (struct backend){{start_job, keep_response, true}, .news = news};
    backend->session = session_create(service, &backend->host);
    g_autofree char *text = cJSON_PrintUnformatted(parameters);
    g_autoptr(GString) reply = call(backend, "attach", text, error);
    if (reply)
        *result = cJSON_Parse(reply->str);
    else
        g_clear_pointer(&backend, backend_destroy);
    return backend;
}

void backend_destroy(struct backend *backend) {
    session_close(backend->session, false);
    while (backend->watcher)
        backend_take_news(backend);
    session_destroy(backend->session);
    close(backend->news);
    g_free(backend);
}
