#include "cli/client.h"

#include "server/socket_address.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

struct client {
    struct session_host host;
    struct session *session; /* Either this, */
    FILE *server;            /* or this. */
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

struct client *client_create_remote(const char *address, struct error *error) {
    struct socket_address place;
    int socket = socket_address_parse(address, &place, error) ? socket_connect(&place, error) : -1;
    if (socket < 0)
        return NULL;
    struct client *client = g_new(struct client, 1);
    *client = (struct client){.server = fdopen(socket, "r")};
    setvbuf(client->server, NULL, _IOFBF, 1 << 18);
    return client;
}

void client_destroy(struct client *client) {
    if (client->session) {
        session_close(client->session, false);
        session_destroy(client->session);
    }
    if (client->server)
        fclose(client->server);
    g_free(client);
}

static GString *ask_server(struct client *client, GString *request) {
    /* If the write fails, the server may still have said why. */
    g_string_append_c(request, '\n');
    void (*earlier)(int) = signal(SIGPIPE, SIG_IGN);
    file_write_all(fileno(client->server), request->str, request->len);
    signal(SIGPIPE, earlier);
    g_autofree char *line = NULL;
    size_t capacity = 0;
    ssize_t length;
    do
        length = getline(&line, &capacity, client->server);
    while (length > 0 && g_str_has_prefix(line, NOTIFICATION_OPENING));
    return g_string_new_len(line, length > 0 && line[length - 1] == '\n' ? length - 1 : 0);
}

static GString *ask(struct client *client, GString *request) {
    if (client->server)
        return ask_server(client, request);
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
    return reply_error_create(ERROR_SYSTEM, response->len ? "the reply is not from a stackd server"
                                                          : "the server closed the connection");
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
