#include "modules/files/debug_fetcher.h"

#include "support/scoped.h"
#include "support/terminal.h"
#include "support/thread.h"

#include <stdio.h>

enum {
    MAX_RUNNING = 16,
    MAX_REMEMBERED = 4096,
    RETRY_AFTER_US = 60 * G_USEC_PER_SEC,
};

struct download {
    struct debug_fetcher *fetcher;
    char *label;
    char *outcome; /* A path, or a reason. */
    FILE *output;  /* While it runs. */
    int64_t started;
};

struct debug_fetcher {
    const char *const *command;
    pthread_mutex_t lock;
    pthread_cond_t finished;
    GHashTable *downloads; /* By build-id. */
    size_t running;
    bool shows_progress;
};

static void download_destroy(void *pointer) {
    struct download *download = pointer;
    g_free(download->label);
    g_free(download->outcome);
    g_free(download);
}

struct debug_fetcher *debug_fetcher_create(const char *const *command) {
    struct debug_fetcher *fetcher = g_new(struct debug_fetcher, 1);
    *fetcher = (struct debug_fetcher){
        .command = command,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .finished = PTHREAD_COND_INITIALIZER,
        .downloads = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, download_destroy),
        .shows_progress = isatty(STDERR_FILENO),
    };
    return fetcher;
}

/* Until the size is known, libdebuginfod counts its own turns in place of bytes. */
static void show_progress(const struct download *download, char *line) {
    g_autofree char *done = g_format_size(g_ascii_strtoull(line, &line, 10));
    uint64_t size = g_ascii_strtoull(line, NULL, 10);
    g_autofree char *total = g_format_size(size);
    g_autofree char *amount = size ? g_strdup_printf(": %s of %s", done, total) : g_strdup("");
    fprintf(stderr, TERMINAL_CLEAR_LINE "downloading debug info for %s%s", download->label, amount);
}

static void note_output(struct download *download, char *line) {
    SCOPED_LOCK(&download->fetcher->lock);
    if (!g_ascii_isdigit(line[0])) {
        g_free(download->outcome);
        download->outcome = g_strdup(g_strchomp(line));
    } else if (download->fetcher->shows_progress) {
        show_progress(download, line);
    }
}

static void *follow(void *argument) {
    struct download *download = argument;
    struct debug_fetcher *fetcher = download->fetcher;
    char line[PATH_MAX + 1];
    while (fgets(line, sizeof line, download->output))
        note_output(download, line);
    SCOPED_LOCK(&fetcher->lock);
    if (fetcher->shows_progress)
        fputs(TERMINAL_CLEAR_LINE, stderr);
    g_clear_pointer(&download->output, fclose);
    fetcher->running--;
    pthread_cond_broadcast(&fetcher->finished);
    return NULL;
}

static gboolean is_finished(void *key, void *download, void *unused) {
    (void)key;
    (void)unused;
    return !((struct download *)download)->output;
}

static void start(struct debug_fetcher *fetcher, const char *id, const char *label) {
    if (g_hash_table_size(fetcher->downloads) >= MAX_REMEMBERED)
        g_hash_table_foreach_remove(fetcher->downloads, is_finished, NULL);
    struct download *download = g_new(struct download, 1);
    *download =
        (struct download){fetcher, terminal_text(label), g_strdup("the download did not run"),
                          .started = g_get_monotonic_time()};
    g_hash_table_replace(fetcher->downloads, g_strdup(id), download);

    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)fetcher->command);
    g_strv_builder_add(builder, id);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    int output;
    if (!g_spawn_async_with_pipes(NULL, arguments, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
                                  NULL, NULL, &output, NULL, NULL))
        return;
    download->output = fdopen(output, "r");
    if (thread_start_detached(follow, download))
        fetcher->running++;
    else
        g_clear_pointer(&download->output, fclose);
}

static bool should_start(const struct download *download) {
    if (!download)
        return true;
    if (download->output)
        return false;
    if (download->outcome[0] == '/')
        return !g_file_test(download->outcome, G_FILE_TEST_EXISTS);
    return g_get_monotonic_time() - download->started > RETRY_AFTER_US;
}

char *debug_fetcher_get(struct debug_fetcher *fetcher, struct bytes build_id, const char *label,
                        int64_t wait_until) {
    g_autofree char *id = bytes_to_hex(build_id);
    SCOPED_LOCK(&fetcher->lock);
    if (should_start(g_hash_table_lookup(fetcher->downloads, id)) && fetcher->running < MAX_RUNNING)
        start(fetcher, id, label);
    for (;;) {
        const struct download *download = g_hash_table_lookup(fetcher->downloads, id);
        if (!download || !download->output)
            return g_strdup(download ? download->outcome : "waiting for other downloads");
        int64_t deadline = MIN(wait_until, download->started + DOWNLOAD_WAIT_US);
        if (!thread_wait_until(&fetcher->finished, &fetcher->lock, deadline))
            return g_strdup("still downloading");
    }
}

void debug_fetcher_leave(struct debug_fetcher *fetcher) {
    SCOPED_LOCK(&fetcher->lock);
    if (fetcher->shows_progress && fetcher->running > 0)
        fprintf(stderr,
                TERMINAL_CLEAR_LINE "stackd: %zu debug file(s) still downloading in the "
                                    "background; run again for more names\n",
                fetcher->running);
    fetcher->shows_progress = false;
}
