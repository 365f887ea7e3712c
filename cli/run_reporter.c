#include "cli/run_reporter.h"

#include "cli/commands.h"
#include "cli/page.h"
#include "cli/process_list.h"
#include "cli/stack_text.h"
#include "modules/files/debug_fetcher.h"
#include "support/scoped.h"
#include "support/thread.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

enum {
    PATIENCE_US = 30 * G_USEC_PER_SEC
};

struct incident {
    struct crash crash;
    char *heading; /* Set instead, for the whole tree. */
};

struct reporter {
    const char *path;
    int file; /* Open until the end, for the sake of a FIFO's reader. */
    struct catcher *catcher;
    pthread_t owner;
    GThread *thread;
    struct service service;
    struct client *client;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    GQueue incidents; /* The first is being reported. */
    int64_t last_progress;
    bool is_over;
    GPtrArray *entries; /* As JSON texts. */
};

/* Text that is written in one go, so that it mixes less with the command's own. */
struct passage {
    FILE *out;
    char *text;
    size_t size;
};

static void passage_begin(struct passage *passage) {
    passage->out = open_memstream(&passage->text, &passage->size);
}

/* The command shares stderr, and may have made it non-blocking. */
static void passage_send(struct passage *passage) {
    fclose(passage->out);
    for (size_t done = 0; done < passage->size;) {
        ssize_t count = write(STDERR_FILENO, passage->text + done, passage->size - done);
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            break;
        if (count < 0)
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
        done += MAX(count, 0);
    }
    free(passage->text);
}

static void keep_entry(struct reporter *reporter, const struct reply *reply,
                       const struct tree_member *process) {
    struct passage entry = {0};
    if (reporter->path) {
        passage_begin(&entry);
        print_process_json(entry.out, reply, process);
        fclose(entry.out);
    }
    SCOPED_LOCK(&reporter->lock);
    reporter->last_progress = g_get_monotonic_time();
    if (entry.text)
        g_ptr_array_add(reporter->entries, entry.text);
}

static void report_process(struct reporter *reporter, const struct tree_member *process,
                           FILE *out) {
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    cJSON_AddNumberToObject(parameters, "pid", process->pid);
    struct reply reply = client_call(reporter->client, "stacks", parameters);
    if (!has_left_tree(&reply, process)) {
        keep_entry(reporter, &reply, process);
        if (reply.result)
            print_stacks(out, reply.result, wants_colour(STDERR_FILENO));
        else
            print_message(out, json_string(reply.error, "message"));
        fputc('\n', out);
    }
    reply_deinit(&reply);
}

static void report_crash(struct reporter *reporter, const struct crash *crash) {
    struct passage passage;
    passage_begin(&passage);
    fprintf(passage.out, "stackd: process %d crashed with SIG%s\n\n", crash->pid,
            sigabbrev_np(crash->signal));
    report_process(reporter, &(struct tree_member){crash->pid}, passage.out);
    passage_send(&passage);
    catcher_deliver(reporter->catcher, crash->pid);
}

static void report_tree(struct reporter *reporter, const char *heading) {
    g_autoptr(GArray) members = tree_list(getpid());
    struct passage passage;
    passage_begin(&passage);
    print_message(passage.out, heading);
    fputc('\n', passage.out);
    struct error error;
    if (!tree_check_procfs(&error))
        print_message(passage.out, error.message);
    print_outline(passage.out, members);
    for (size_t i = 0; i < members->len; i++) {
        report_process(reporter, &g_array_index(members, struct tree_member, i), passage.out);
        passage_send(&passage);
        passage_begin(&passage);
    }
    passage_send(&passage);
}

static void incident_destroy(void *incident) {
    g_free(((struct incident *)incident)->heading);
    g_free(incident);
}

/* Drops the one that has been reported, if any. NULL at the end. */
static struct incident *next_incident(struct reporter *reporter, bool has_reported) {
    SCOPED_LOCK(&reporter->lock);
    if (has_reported) {
        incident_destroy(g_queue_pop_head(&reporter->incidents));
        pthread_kill(reporter->owner, SIGCHLD);
        pthread_cond_broadcast(&reporter->changed);
    }
    while (!reporter->incidents.head && !reporter->is_over)
        pthread_cond_wait(&reporter->changed, &reporter->lock);
    return g_queue_peek_head(&reporter->incidents);
}

static void *report_all(void *argument) {
    struct reporter *reporter = argument;
    service_init_from_options(&reporter->service,
                              &(struct service_options){MODULE_CACHE_DEFAULT_LIMIT});
    for (struct incident *incident = NULL; (incident = next_incident(reporter, incident));) {
        reporter->client = client_create_local(&reporter->service);
        if (incident->heading)
            report_tree(reporter, incident->heading);
        else
            report_crash(reporter, &incident->crash);
        client_destroy(reporter->client);
    }
    if (reporter->service.fetcher)
        debug_fetcher_leave(reporter->service.fetcher);
    service_deinit(&reporter->service);
    return NULL;
}

/* As /dev/stdout, it may be a log that must not be emptied or written over. */
static int open_report(const char *path) {
    struct stat report;
    struct stat stream;
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++) {
        if (stat(path, &report) == 0 && fstat(number, &stream) == 0 &&
            report.st_dev == stream.st_dev && report.st_ino == stream.st_ino)
            return fcntl(number, F_DUPFD_CLOEXEC, 0);
    }
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
}

static bool cannot_write(const char *path, struct error *error) {
    return FAIL(error, ERROR_BAD_FILE, "cannot write the report %s: %s", path, g_strerror(errno));
}

struct reporter *reporter_create(const char *path, struct error *error) {
    int file = path ? open_report(path) : -1;
    if (path && file < 0) {
        cannot_write(path, error);
        return NULL;
    }
    struct reporter *reporter = g_new(struct reporter, 1);
    *reporter = (struct reporter){path, file, .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER,
                                  .entries = g_ptr_array_new_with_free_func(free)};
    return reporter;
}

void reporter_start(struct reporter *reporter, struct catcher *catcher) {
    reporter->catcher = catcher;
    reporter->owner = pthread_self();
    reporter->thread = g_thread_new("reporter", report_all, reporter);
}

static void add(struct reporter *reporter, struct incident incident) {
    SCOPED_LOCK(&reporter->lock);
    if (reporter->is_over) /* Only a crash can be so late, and stackd's exit delivers that. */
        return;
    if (!reporter->incidents.head)
        reporter->last_progress = g_get_monotonic_time();
    g_queue_push_tail(&reporter->incidents, g_memdup2(&incident, sizeof incident));
    pthread_cond_broadcast(&reporter->changed);
}

void reporter_add_crash(struct reporter *reporter, const struct crash *crash) {
    add(reporter, (struct incident){*crash});
}

void reporter_add_tree(struct reporter *reporter, const char *heading) {
    add(reporter, (struct incident){.heading = g_strdup(heading)});
}

static bool is_busy(const struct reporter *reporter) {
    return reporter->incidents.head &&
           g_get_monotonic_time() < reporter->last_progress + PATIENCE_US;
}

bool reporter_is_busy(struct reporter *reporter) {
    SCOPED_LOCK(&reporter->lock);
    return is_busy(reporter);
}

bool reporter_finish(struct reporter *reporter) {
    pthread_mutex_lock(&reporter->lock);
    reporter->is_over = true;
    pthread_cond_broadcast(&reporter->changed);
    while (is_busy(reporter))
        thread_wait_until(&reporter->changed, &reporter->lock,
                          reporter->last_progress + PATIENCE_US);
    bool is_stuck = reporter->incidents.head;
    pthread_mutex_unlock(&reporter->lock);
    if (!is_stuck)
        g_thread_join(reporter->thread);
    return !is_stuck;
}

/* It goes by the path again, as the command may have cleaned out the directory. */
bool reporter_save(struct reporter *reporter, struct error *error) {
    if (!reporter->path)
        return true;
    SCOPED_DESCRIPTOR file = open_report(reporter->path);
    SCOPED_LOCK(&reporter->lock);
    bool ok = file >= 0 && file_write_all(file, PROCESS_LIST_OPENING, strlen(PROCESS_LIST_OPENING));
    for (size_t i = 0; ok && i < reporter->entries->len; i++) {
        const char *entry = reporter->entries->pdata[i];
        ok = file_write_all(file, ",", i > 0) && file_write_all(file, entry, strlen(entry));
    }
    return (ok && file_write_all(file, PROCESS_LIST_CLOSING, strlen(PROCESS_LIST_CLOSING))) ||
           cannot_write(reporter->path, error);
}

void reporter_destroy(struct reporter *reporter) {
    scoped_close(&reporter->file);
    g_ptr_array_unref(reporter->entries);
    g_free(reporter);
}
