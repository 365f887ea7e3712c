#include "server/gate.h"

#include "protocol/parameters.h"
#include "server/log.h"
#include "server/peer.h"
#include "server/secrets.h"

#include <unistd.h>

enum {
    MAX_VISITORS = 64,
    MAX_GREETING_SIZE = 4096,
    PATIENCE_SECONDS = 5,
};

struct visitor {
    uv_timer_t timer;
    GList link;
    struct gate *gate;
    struct tcp_end peer;
    visitor_eviction *evict;
    void *owner;
};

static void on_time_up(uv_timer_t *timer) {
    struct visitor *visitor = (struct visitor *)timer;
    struct error why;
    error_format(&why, ERROR_PERMISSION_DENIED, "no token came within %d seconds",
                 PATIENCE_SECONDS);
    visitor->evict(visitor->owner, &why);
}

static int compare_host(const void *visitor, const void *peer) {
    return strcmp(((const struct visitor *)visitor)->peer.host,
                  ((const struct tcp_end *)peer)->host);
}

/* Turning newcomers away would let idle peers lock everyone out. A host that floods the server
 * pushes out only its own connections. */
static void make_room(struct gate *gate, const struct tcp_end *newcomer) {
    GList *item = g_queue_find_custom(&gate->visitors, newcomer, compare_host);
    struct visitor *visitor = item ? item->data : g_queue_peek_head(&gate->visitors);
    struct error why;
    error_format(&why, ERROR_LIMIT, "more than %d connections have yet to give a token",
                 MAX_VISITORS);
    visitor->evict(visitor->owner, &why);
}

struct visitor *visitor_create(struct gate *gate, uv_loop_t *loop, int socket,
                               visitor_eviction *evict, void *owner) {
    struct visitor *visitor = g_new(struct visitor, 1);
    *visitor =
        (struct visitor){.link.data = visitor, .gate = gate, tcp_far_end(socket), evict, owner};
    if (gate->visitors.length == MAX_VISITORS)
        make_room(gate, &visitor->peer);
    g_queue_push_tail_link(&gate->visitors, &visitor->link);
    uv_timer_init(loop, &visitor->timer);
    uv_timer_start(&visitor->timer, on_time_up, PATIENCE_SECONDS * 1000, 0);
    return visitor;
}

static void free_visitor(uv_handle_t *timer) {
    g_free(timer);
}

void visitor_destroy(struct visitor *visitor) {
    g_queue_unlink(&visitor->gate->visitors, &visitor->link);
    uv_close((uv_handle_t *)&visitor->timer, free_visitor);
}

bool gate_check_size(size_t size, struct error *error) {
    return size <= MAX_GREETING_SIZE ||
           FAIL(error, ERROR_LIMIT, "the first message is past the limit of %d bytes",
                MAX_GREETING_SIZE);
}

static bool check_greeting(const struct gate *gate, const cJSON *tree, struct request *request,
                           struct error *error) {
    bool is_hello = envelope_read_request(tree, request, error) && request->id &&
                    g_ascii_strcasecmp(request->method, "hello") == 0;
    const char *token = is_hello ? json_string(request->parameters, "token") : NULL;
    if (!token)
        return FAIL(error, ERROR_PERMISSION_DENIED,
                    "over TCP, the first message must be one request: \"hello\" with a \"token\"");
    return token_matches(gate->token, token) ||
           FAIL(error, ERROR_PERMISSION_DENIED,
                "the token is wrong; use a copy of the server's token file");
}

GString *gate_refusal(const struct gate *gate, struct bytes message) {
    struct error error;
    struct request request = {0};
    bool is_small = gate_check_size(message.size, &error);
    g_autoptr(cJSON) tree = is_small ? envelope_parse(message, &error) : NULL;
    if (is_small && check_greeting(gate, tree, &request, &error))
        return NULL;
    log_refusal(0, "a connection", &error);
    GString *response = g_string_new(NULL);
    envelope_append_error(response, request.id, &error);
    return response;
}

static bool is_own_thread(int64_t tid) {
    g_autofree char *path = g_strdup_printf("/proc/self/task/%" G_GINT64_FORMAT, tid);
    return access(path, F_OK) == 0;
}

bool entrance_permits(const struct entrance *entrance, const struct request *request,
                      struct error *error) {
    if (parameter_get(request->parameters, "remote"))
        return !entrance->is_beyond_loopback || entrance->allows_remotes ||
               FAIL(error, ERROR_PERMISSION_DENIED,
                    "this server does not connect to stubs for clients on the network; start it "
                    "with --allow-remotes");
    const cJSON *pid = parameter_get(request->parameters, "pid");
    return !pid || !is_own_thread(pid->valueint) ||
           FAIL(error, ERROR_PERMISSION_DENIED,
                "process %d is this server, whose memory holds its key; ask on its Unix socket",
                pid->valueint);
}
