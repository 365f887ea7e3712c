/* What a client sends, up to the check of its parameters. No method is run. */
#include "fuzz.h"
#include "protocol/envelope.h"
#include "protocol/framing.h"
#include "server/methods.h"

static void check_request(const cJSON *item) {
    struct request request = {0};
    struct error error;
    const struct method *method =
        envelope_read_request(item, &request, &error) ? method_find(request.method, &error) : NULL;
    if (method && parameters_check(method->name, method->parameters, request.parameters, &error))
        return;
    g_autoptr(GString) reply = g_string_new(NULL);
    envelope_append_error(reply, request.id, &error);
    g_autoptr(cJSON) parsed = cJSON_Parse(reply->str);
    g_assert(parsed && g_utf8_validate(reply->str, (gssize)reply->len, NULL));
}

static void drain(struct framer *framer) {
    struct bytes text;
    struct error error;
    for (enum framer_outcome outcome;
         (outcome = framer_next(framer, &text, &error)) != FRAMER_NEEDS_MORE;) {
        g_autoptr(cJSON) message = outcome == FRAMER_MESSAGE ? envelope_parse(text, &error) : NULL;
        if (message && !cJSON_IsArray(message))
            check_request(message);
        for (const cJSON *item = message && cJSON_IsArray(message) ? message->child : NULL; item;
             item = item->next)
            check_request(item);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct framer framer;
    framer_init(&framer);
    for (size_t done = 0; !framer.is_at_end; drain(&framer)) {
        size_t part = MIN(size - done, size / 3 + 1);
        framer_feed(&framer, (const char *)data + done, part);
        done += part;
    }
    framer_deinit(&framer);
    return 0;
}
