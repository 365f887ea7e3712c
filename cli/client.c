#include "cli/client.h"

struct client {
    struct session_host host;
    struct session *session;    /* Either this, */
    struct server_link *server; /* or this. */
    GString *response;
};

static void run_at_once(struct session_host *host, struct job *job) {
    (void)host;
    job_run(job);
    session_finish_job(job);
}

static void keep_response(struct session_host *host, GString *response) {
    ((struct client *)host)->response = response;
}

struct client *client_create_local(struct service *service) {
    struct client *client = g_new(struct client, 1);
    *client = (struct client){.host = {run_at_once, keep_response}};
    client->session = session_create(service, &client->host);
    return client;
}

static bool give_token(struct client *client, const char *token, struct error *error) {
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    cJSON_AddStringToObject(parameters, "token", token);
    struct reply reply = client_call(client, "hello", parameters);
    bool ok = reply.result ||
              FAIL(error, ERROR_PERMISSION_DENIED, "%s", json_string(reply.error, "message"));
    reply_deinit(&reply);
    return ok;
}

struct client *client_create_remote(const struct link_options *options, struct error *error) {
    g_autofree char *token = NULL;
    struct server_link *server = server_link_create(options, &token, error);
    if (!server)
        return NULL;
    struct client *client = g_new(struct client, 1);
    *client = (struct client){.server = server};
    if (token && !give_token(client, token, error))
        g_clear_pointer(&client, client_destroy);
    return client;
}

void client_destroy(struct client *client) {
    if (client->session) {
        session_close(client->session, false);
        session_destroy(client->session);
    }
    g_clear_pointer(&client->server, server_link_destroy);
    g_free(client);
}

static GString *ask(struct client *client, GString *request) {
    if (client->server)
        return server_link_ask(client->server, request);
    session_receive(client->session, (struct bytes){(uint8_t *)request->str, request->len});
    return g_steal_pointer(&client->response);
}

cJSON *reply_error_create(enum error_kind kind, const char *message) {
    cJSON *error = cJSON_CreateObject();
    cJSON_AddNumberToObject(error, "code", error_code(kind));
    cJSON_AddStringToObject(error, "message", message);
    cJSON_AddStringToObject(cJSON_AddObjectToObject(error, "data"), "kind", error_kind_name(kind));
    return error;
}

static cJSON *error_of(const GString *response) {
    g_autoptr(cJSON) whole = cJSON_ParseWithLength(response->str, response->len);
    cJSON *error = cJSON_DetachItemFromObject(whole, "error");
    if (json_string(error, "message"))
        return error;
    cJSON_Delete(error);
    return reply_error_create(
        ERROR_SYSTEM, response->len ? "the reply is not from a stackd server"
                                    : "the server closed the connection, or did not answer");
}

struct reply client_call(struct client *client, const char *method, const cJSON *parameters) {
    g_autoptr(cJSON) envelope = cJSON_CreateObject();
    cJSON_AddStringToObject(envelope, "jsonrpc", "2.0");
    const cJSON *id = cJSON_AddNumberToObject(envelope, "id", 1);
    cJSON_AddStringToObject(envelope, "method", method);
    cJSON_AddItemToObject(envelope, "params", cJSON_Duplicate(parameters, true));
    g_autofree char *text = cJSON_PrintUnformatted(envelope);
    g_autoptr(GString) request = g_string_new(text);
    g_autoptr(GString) response = ask(client, request);

    /* A result can be hundreds of megabytes, so it is cut out of its envelope and not parsed. */
    g_autoptr(GString) opening = g_string_new(NULL);
    envelope_begin_result(opening, id);
    if (response->len <= opening->len || memcmp(response->str, opening->str, opening->len) != 0)
        return (struct reply){.error = error_of(response)};
    g_string_erase(g_string_truncate(response, response->len - 1), 0, (gssize)opening->len);
    return (struct reply){.result = g_steal_pointer(&response)};
}

void reply_deinit(struct reply *reply) {
    if (reply->result)
        g_string_free(reply->result, true);
    cJSON_Delete(reply->error);
}
