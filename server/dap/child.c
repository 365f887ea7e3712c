#include "server/dap/child.h"

#include "support/file.h"
#include "support/scoped.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

const struct parameter program_parameters[] = {
    {"program", TYPE_STRING, .is_required = true},
    {"args", TYPE_STRING, .max_items = 100000},
    {"cwd", TYPE_STRING},
    {"env", TYPE_STRING_MAP},
    {0},
};

/* The keeper outlives the adapter. If its input ends without a line, the adapter has been killed.
 * It then reads the program's output to the end, since a write that nobody can read is fatal. */
static const char keeper_script[] =
    "read -r line || kill -s KILL -- \"-$0\"; PATH=/usr/bin:/bin:$PATH; cat <&3 & exec cat <&4";

/* All is made ready before the fork, after which nothing may be allocated. */
struct recipe {
    const char *path;
    char **words;
    char **environment;
    const struct rlimit *open_files;
    int directory;
    int streams[3];
    int gate;
};

/* Two of exec's errors mislead. ELIBACC stands for an interpreter that is missing. */
static int explain_exec(const char *path, int failure) {
    struct stat status;
    if (!strchr(path, '/') || stat(path, &status) != 0)
        return failure;
    return S_ISDIR(status.st_mode) ? EISDIR : failure == ENOENT ? ELIBACC : failure;
}

static _Noreturn void become_program(const struct recipe *recipe, int adapters_gate) {
    close(adapters_gate);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    setsid();
    for (int i = 0; i < 3; i++)
        dup2(recipe->streams[i], i);
    char go;
    if (TEMP_FAILURE_RETRY(read(recipe->gate, &go, 1)) != 1)
        _exit(EXIT_FAILURE);
    setrlimit(RLIMIT_NOFILE, recipe->open_files);
    if (fchdir(recipe->directory) == 0)
        execvpe(recipe->path, recipe->words, recipe->environment);
    int failure = explain_exec(recipe->path, errno);
    file_write_all(recipe->gate, &failure, sizeof failure);
    _exit(EXIT_FAILURE);
}

/* Into a pipe, stdio would hold output back, and lose it in a crash. Returns the program's end. */
static int open_terminal(struct outlet *outlet) {
    int ours = outlet->descriptor = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios modes;
    char path[64];
    if (ours < 0 || unlockpt(ours) != 0 || ptsname_r(ours, path, sizeof path) != 0 ||
        tcgetattr(ours, &modes) != 0)
        return -1;
    cfmakeraw(&modes);
    tcsetattr(ours, TCSANOW, &modes);
    return open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
}

static bool fork_child(struct child *child, struct recipe *recipe) {
    int errors[2] = {-1, -1};
    int gate[2] = {-1, -1};
    SCOPED_DESCRIPTOR input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    SCOPED_DESCRIPTOR output = open_terminal(&child->outlets[0]);
    if (input >= 0 && output >= 0 && pipe2(errors, O_CLOEXEC) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) == 0) {
        memcpy(recipe->streams, (int[]){input, output, errors[1]}, sizeof recipe->streams);
        recipe->gate = gate[1];
        child->pid = fork();
        if (child->pid == 0)
            become_program(recipe, gate[0]);
    }
    child->outlets[1].descriptor = errors[0];
    child->gate = gate[0];
    scoped_close(&errors[1]);
    scoped_close(&gate[1]);
    return child->pid > 0;
}

static void leave_session(void *unused) {
    (void)unused;
    setsid();
}

static bool start_keeper(struct child *child, struct error *error) {
    g_autofree char *pid = g_strdup_printf("%d", child->pid);
    const char *words[] = {"/bin/sh", "-c", keeper_script, pid, NULL};
    g_autoptr(GError) failure = NULL;
    return g_spawn_async_with_pipes_and_fds(
               "/", words, NULL, G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL,
               leave_session, NULL, -1, -1, -1,
               (int[]){child->outlets[0].descriptor, child->outlets[1].descriptor}, (int[]){3, 4},
               2, NULL, &child->leash, NULL, NULL, &failure) ||
           FAIL(error, ERROR_SYSTEM, "cannot start a process: %s", failure->message);
}

static char **make_words(const cJSON *arguments) {
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add(words, json_string(arguments, "program"));
    const cJSON *list = parameter_get(arguments, "args");
    const cJSON *item;
    cJSON_ArrayForEach (item, list)
        g_strv_builder_add(words, item->valuestring);
    return g_strv_builder_end(words);
}

static char **make_environment(const cJSON *arguments, struct error *error) {
    /* An editor's console is no place for a pager or for colours. */
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "TERM", "dumb", true);
    const cJSON *changes = parameter_get(arguments, "env");
    const cJSON *item;
    cJSON_ArrayForEach (item, changes) {
        if (!*item->string || strchr(item->string, '=')) {
            error_format(error, ERROR_INVALID_PARAMS, "\"%.80s\" in \"env\" is no variable's name",
                         item->string);
            return NULL;
        }
        environment = g_environ_setenv(environment, item->string, item->valuestring, true);
    }
    return g_steal_pointer(&environment);
}

/* As in a debugger, a bare name is first looked for in the working directory. */
static char *program_path(int directory, const char *name) {
    struct stat status;
    bool is_here = !strchr(name, '/') && fstatat(directory, name, &status, 0) == 0 &&
                   S_ISREG(status.st_mode) && status.st_mode & S_IXUSR;
    return g_strconcat(is_here ? "./" : "", name, NULL);
}

struct child *child_create(const cJSON *arguments, const struct rlimit *open_files,
                           struct error *error) {
    const char *cwd = json_string(arguments, "cwd");
    cwd = cwd && *cwd ? cwd : ".";
    SCOPED_DESCRIPTOR directory = open(cwd, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) {
        error_format(error, ERROR_BAD_FILE, "cannot use %s as \"cwd\": %s", cwd, g_strerror(errno));
        return NULL;
    }
    g_auto(GStrv) words = make_words(arguments);
    g_auto(GStrv) environment = make_environment(arguments, error);
    if (!environment)
        return NULL;
    struct child *child = g_new(struct child, 1);
    *child = (struct child){-1, {{"stdout", -1}, {"stderr", -1}}, -1, -1, g_strdup(words[0])};
    g_autofree char *path = program_path(directory, words[0]);
    struct recipe recipe = {path, words, environment, open_files, directory};
    if (!fork_child(child, &recipe))
        error_format(error, ERROR_SYSTEM, "cannot start a process: %s", g_strerror(errno));
    else if (start_keeper(child, error))
        return child;
    child_destroy(child);
    return NULL;
}

bool child_start(struct child *child, struct error *error) {
    int failure;
    file_write_all(child->gate, "", 1);
    return TEMP_FAILURE_RETRY(read(child->gate, &failure, sizeof failure)) != sizeof failure ||
           FAIL(error, ERROR_BAD_FILE, "cannot run %s: %s", child->program,
                failure == ELIBACC ? "its interpreter is missing, or its #! line ends in CRLF"
                                   : g_strerror(failure));
}

void child_kill(const struct child *child) {
    killpg(child->pid, SIGKILL);
}

void child_destroy(struct child *child) {
    if (child->leash >= 0)
        file_write_all(child->leash, "\n", 1);
    scoped_close(&child->leash);
    scoped_close(&child->gate);
    for (size_t i = 0; i < G_N_ELEMENTS(child->outlets); i++)
        scoped_close(&child->outlets[i].descriptor);
    if (child->pid > 0)
        waitpid(child->pid, NULL, WNOHANG);
    g_free(child->program);
    g_free(child);
}
