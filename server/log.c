#include "server/log.h"

#include "support/file.h"
#include "support/scoped.h"
#include "support/socket.h"
#include "support/terminal.h"

#include <poll.h>
#include <stdio.h>

enum {
    /* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
    MAX_TEXT_SIZE = PIPE_BUF / 2
};

const char *const log_level_names[] = {"error", "warning", "info", NULL};

static enum log_level wanted_level;

void log_set_level(enum log_level level) {
    wanted_level = level;
}

static void write_line(GString *line) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static size_t dropped_count;
    SCOPED_LOCK(&lock);
    if (dropped_count > 0)
        g_string_append_printf(line, " (%zu earlier lines were dropped)", dropped_count);
    g_string_append_c(line, '\n');
    bool is_written = socket_wait(STDERR_FILENO, POLLOUT, 0) &&
                      file_write_all(STDERR_FILENO, line->str, line->len);
    dropped_count = is_written ? 0 : dropped_count + 1;
}

void log_line(enum log_level level, unsigned client, const char *format, ...) {
    if (level > wanted_level)
        return;
    char text[MAX_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    g_autofree char *shown = terminal_text(text);
    if (strlen(shown) > MAX_TEXT_SIZE)
        *g_utf8_find_prev_char(shown, shown + MAX_TEXT_SIZE) = '\0';
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *stamp = g_date_time_format(now, "%FT%TZ");
    g_autoptr(GString) line = g_string_new(stamp);
    g_string_append_printf(line, " %s: ", log_level_names[level]);
    if (client)
        g_string_append_printf(line, "client %u: ", client);
    write_line(g_string_append(line, shown));
}

void log_refusal(unsigned client, const char *what, const struct error *why) {
    log_line(LOG_LEVEL_WARNING, client, "refused %.80s: %s: %s", what, error_kind_name(why->kind),
             why->message);
}
