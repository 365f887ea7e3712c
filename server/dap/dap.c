#include "server/dap/dap.h"

#include "protocol/envelope.h"
#include "protocol/framing.h"
#include "server/dap/adapter.h"
#include "targets/process/process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 << 10,
    PATIENCE_S = 3,
    REMOTE_PATIENCE_S = 60,
};

/* For the signal handler. */
static int quit;
static const struct service *running_service;

/* A request may be stuck in the kernel. The alarm then ends the adapter, which lets go of any
 * target just as well, except a remote, whose link may merely be slow. */
static void on_stop_signal(int number) {
    (void)number;
    int saved = errno;
    eventfd_write(quit, 1);
    alarm(running_service->remote_count > 0 ? REMOTE_PATIENCE_S : PATIENCE_S);
    errno = saved;
}

static bool handle_signals(const struct service *service, struct error *error) {
    static const int stop_signals[] = {STOP_SIGNALS};
    running_service = service;
    if ((quit = eventfd(0, EFD_CLOEXEC)) < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot start: %s", g_strerror(errno));
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, a launched program's status would be lost. */
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        sigaction(stop_signals[i],
                  &(struct sigaction){.sa_handler = on_stop_signal, .sa_flags = SA_RESTART}, NULL);
    return true;
}

static void flush(struct adapter *adapter) {
    if (!wire_flush(&adapter->wire))
        adapter->is_done = true;
}

static void take_message(struct adapter *adapter, struct bytes text) {
    struct error error;
    g_autoptr(cJSON) message = envelope_parse(text, &error);
    if (!message)
        wire_tell(&adapter->wire, "a message from the editor was dropped: %s", error.message);
    else if (g_strcmp0(json_string(message, "type"), "response") != 0)
        dap_answer(adapter, message);
    flush(adapter);
}

static bool take_input(struct adapter *adapter, struct framer *framer, struct error *error) {
    char buffer[READ_SIZE];
    ssize_t count = read(STDIN_FILENO, buffer, sizeof buffer);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    framer_feed(framer, buffer, MAX(count, 0));
    struct bytes text;
    enum framer_outcome outcome = FRAMER_NEEDS_MORE;
    while (!adapter->is_done && (outcome = framer_next(framer, &text, error)) == FRAMER_MESSAGE) {
        if (framer->framing != FRAMING_HEADERS)
            return FAIL(error, ERROR_PARSE,
                        "expected a Content-Length header; `stackd dap` is for an editor to run");
        take_message(adapter, text);
    }
    adapter->is_done |= count <= 0;
    return outcome != FRAMER_ERROR;
}

/* Acts on one event besides the program's output, as any may close the others' descriptors. */
static bool take_turn(struct adapter *adapter, struct framer *framer, struct error *error) {
    struct child *child = adapter->child;
    bool wants_news = adapter->backend && adapter->is_configured;
    struct pollfd files[] = {
        {child ? child->outlets[0].descriptor : -1, POLLIN},
        {child ? child->outlets[1].descriptor : -1, POLLIN},
        {quit, POLLIN},
        {wants_news ? backend_news_descriptor(adapter->backend) : -1, POLLIN},
        {STDIN_FILENO, POLLIN},
    };
    enum {
        QUIT = G_N_ELEMENTS(child->outlets),
        NEWS,
        INPUT
    };
    if (poll(files, G_N_ELEMENTS(files), -1) < 0)
        return errno == EINTR || FAIL(error, ERROR_SYSTEM, "cannot wait: %s", g_strerror(errno));
    for (size_t i = 0; child && i < G_N_ELEMENTS(child->outlets); i++) {
        if (files[i].revents)
            outlet_forward(&child->outlets[i], &adapter->wire);
    }
    if (files[QUIT].revents) {
        adapter->is_done = true;
    } else if (files[NEWS].revents) {
        backend_take_news(adapter->backend);
        dap_catch_up(adapter);
    } else if (files[INPUT].revents) {
        return take_input(adapter, framer, error);
    }
    return true;
}

bool dap_run(struct service *service, struct error *error) {
    struct adapter adapter = {service, .wire.unsent = g_string_new(NULL)};
    getrlimit(RLIMIT_NOFILE, &adapter.first_open_files);
    process_targets_keep_files_open();
    struct framer framer;
    framer_init(&framer);
    bool ok = handle_signals(service, error);
    while (ok && !adapter.is_done) {
        ok = take_turn(&adapter, &framer, error);
        flush(&adapter);
    }
    dap_release(&adapter, true);
    framer_deinit(&framer);
    g_string_free(adapter.wire.unsent, true);
    return ok;
}
