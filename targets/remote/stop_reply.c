#include "targets/remote/stop_reply.h"

enum {
    LAST_GDB_SIGNAL = 150,
    LAST_LINUX_SIGNAL = 64,
};

/* The protocol has numbers of its own. lldb-server uses those of Linux. */
static const char *const gdb_names[] = {
    "",     "HUP",  "INT",  "QUIT", "ILL",    "TRAP", "ABRT",  "EMT",  "FPE",  "KILL", "BUS",
    "SEGV", "SYS",  "PIPE", "ALRM", "TERM",   "URG",  "STOP",  "TSTP", "CONT", "CHLD", "TTIN",
    "TTOU", "POLL", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "LOST", "USR1", "USR2", "PWR"};

struct stop_reply stop_reply_parse(const char *text) {
    struct stop_reply stop = {STOP_MALFORMED};
    uint8_t number;
    if ((text[0] == 'W' || text[0] == 'X') && g_ascii_isxdigit(text[1]))
        return (struct stop_reply){text[0] == 'W' ? STOP_EXITED : STOP_KILLED,
                                   (uint8_t)g_ascii_strtoull(text + 1, NULL, 16)};
    if ((text[0] != 'T' && text[0] != 'S') || !hex_decode(text + 1, 1, &number))
        return stop;
    const char *fields = text + 3;
    const char *thread = packet_field(fields, "thread");
    const char *reason = packet_field(fields, "reason");
    bool is_exec = packet_field(fields, "exec") || (reason && g_str_has_prefix(reason, "exec;"));
    stop.kind = is_exec ? STOP_EXEC : STOP_SIGNAL;
    stop.number = number;
    stop.tid = thread ? packet_thread_id(thread, &stop.pid) : 0;
    return stop;
}

static const char *short_name(const struct stub *stub, int number) {
    const char *name = stub->is_lldb                              ? sigabbrev_np(number)
                       : (size_t)number < G_N_ELEMENTS(gdb_names) ? gdb_names[number]
                                                                  : NULL;
    return name ? name : "";
}

void signal_name(const struct stub *stub, int number, char *out, size_t size) {
    const char *name = short_name(stub, number);
    if (*name)
        g_snprintf(out, size, "SIG%s", name);
    else
        g_snprintf(out, size, "signal %d", number);
}

bool signal_is_fatal(const struct stub *stub, int number) {
    static const char *const names[] = {"ILL", "TRAP", "ABRT", "FPE", "BUS", "SEGV", "SYS", NULL};
    return g_strv_contains(names, short_name(stub, number));
}

bool signal_may_be_stubs(const struct stub *stub, int number) {
    const char *const names[] = {stub->is_lldb ? "STOP" : "INT", "TRAP", NULL};
    return g_strv_contains(names, short_name(stub, number));
}

bool signal_is_withheld(const struct stub *stub, int number) {
    return stub_offers(stub, "QProgramSignals") && strcmp(short_name(stub, number), "STOP") == 0;
}

bool signal_is_trap(const struct stub *stub, int number) {
    return strcmp(short_name(stub, number), "TRAP") == 0;
}

/* Queues a request that lists the signals for which `is_listed` holds. False if the stub lacks it.
 */
static bool ask_with_list(struct stub *stub, const char *request,
                          bool (*is_listed)(const struct stub *stub, int number)) {
    if (!stub_offers(stub, request))
        return false;
    g_autoptr(GString) list = g_string_new(NULL);
    int last = stub->is_lldb ? LAST_LINUX_SIGNAL : LAST_GDB_SIGNAL;
    for (int number = 1; number <= last; number++) {
        if (is_listed(stub, number))
            g_string_append_printf(list, "%s%x", list->len ? ";" : "", number);
    }
    link_ask(&stub->link, NULL, NULL, 0, "%s:%s", request, list->str);
    return true;
}

static bool is_passed(const struct stub *stub, int number) {
    /* The stub's way to interrupt must still stop the process. */
    bool interrupts = !stub->runs_non_stop && signal_may_be_stubs(stub, number);
    return !signal_is_fatal(stub, number) && !interrupts && !signal_is_withheld(stub, number);
}

void signals_ask_to_pass(struct stub *stub) {
    ask_with_list(stub, "QPassSignals", is_passed);
}

static bool is_kept(const struct stub *stub, int number) {
    return !signal_is_withheld(stub, number);
}

static bool is_kept_unless_trap(const struct stub *stub, int number) {
    return is_kept(stub, number) && !signal_is_trap(stub, number);
}

/* Left to itself, gdbserver would deliver SIGSTOP, and drop SIGINT and SIGTRAP. */
bool signals_ask_to_keep(struct stub *stub, bool has_own_trap) {
    return ask_with_list(stub, "QProgramSignals", has_own_trap ? is_kept : is_kept_unless_trap);
}
