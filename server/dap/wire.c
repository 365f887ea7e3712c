#include "server/dap/wire.h"

#include "protocol/framing.h"
#include "support/terminal.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static GString *begin(struct wire *wire, const char *type) {
    GString *head = g_string_new("{");
    json_member_number(head, "seq", ++wire->last_seq);
    json_member_string(head, "type", type);
    return head;
}

static void finish(struct wire *wire, GString *head, const char *body) {
    g_string_append(head, ",\"body\":{");
    body += *body == ','; /* As json_member_* leave it. */
    char prefix[FRAME_PREFIX_SIZE];
    const char *suffix;
    framer_wrap(&(struct framer){FRAMING_HEADERS}, head->len + strlen(body) + strlen("}}"), prefix,
                &suffix);
    const char *parts[] = {prefix, head->str, body, "}}", suffix};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        g_string_append(wire->unsent, parts[i]);
}

static GString *begin_response(struct wire *wire, const cJSON *request, bool is_success) {
    GString *head = begin(wire, "response");
    const char *command = json_string(request, "command");
    json_member_number(head, "request_seq", json_integer(request, "seq"));
    json_member_string(head, "command", command ? command : "");
    json_member_boolean(head, "success", is_success);
    return head;
}

void wire_respond(struct wire *wire, const cJSON *request, const char *body) {
    g_autoptr(GString) head = begin_response(wire, request, true);
    finish(wire, head, body);
}

void wire_refuse(struct wire *wire, const cJSON *request, const struct error *error,
                 bool shows_user) {
    g_autoptr(GString) head = begin_response(wire, request, false);
    json_member_string(head, "message", error->message);
    g_autoptr(GString) body = g_string_new("\"error\":{");
    json_member_number(body, "id", -error_code(error->kind));
    json_member_string(body, "format", error->message);
    json_member_boolean(body, "showUser", shows_user);
    g_string_append_c(body, '}');
    finish(wire, head, body->str);
}

void wire_event(struct wire *wire, const char *event, const char *body) {
    g_autoptr(GString) head = begin(wire, "event");
    json_member_string(head, "event", event);
    finish(wire, head, body);
}

void wire_event_printf(struct wire *wire, const char *event, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *body = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    wire_event(wire, event, body);
}

void wire_output(struct wire *wire, const char *category, const char *text) {
    g_autoptr(GString) body = g_string_new(NULL);
    json_member_string(body, "category", category);
    json_member_string(body, "output", text);
    wire_event(wire, "output", body->str);
}

void wire_tell(struct wire *wire, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = terminal_text(message);
    g_autofree char *line = g_strconcat("stackd: ", text, "\n", NULL);
    wire_output(wire, "console", line);
}

bool wire_flush(struct wire *wire) {
    const GString *unsent = wire->unsent;
    for (size_t done = 0; done < unsent->len;) {
        ssize_t count = write(STDOUT_FILENO, unsent->str + done, unsent->len - done);
        if (count >= 0)
            done += count;
        else if (errno == EAGAIN) /* An editor may hand over a socket that does not block. */
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    g_string_truncate(wire->unsent, 0);
    return true;
}
