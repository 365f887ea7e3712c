#include "server/standard_streams.h"

#include "support/file.h"
#include "support/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <uv.h>

static void copy(int from, int to) {
    char buffer[64 << 10];
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(from, buffer, sizeof buffer))) > 0;) {
        if (!file_write_all(to, buffer, count))
            return;
    }
}

static void *copy_input(void *pipe_end) {
    copy(STDIN_FILENO, GPOINTER_TO_INT(pipe_end));
    close(GPOINTER_TO_INT(pipe_end));
    return NULL;
}

static void *copy_output(void *pipe_end) {
    copy(GPOINTER_TO_INT(pipe_end), STDOUT_FILENO);
    close(GPOINTER_TO_INT(pipe_end));
    return NULL;
}

static int open_input(void) {
    if (uv_guess_handle(STDIN_FILENO) == UV_NAMED_PIPE)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int ends[2];
    return pipe2(ends, O_CLOEXEC) == 0 &&
                   thread_start_detached(copy_input, GINT_TO_POINTER(ends[1]))
               ? ends[0]
               : -1;
}

static int open_output(struct standard_streams *streams) {
    if (uv_guess_handle(STDOUT_FILENO) == UV_NAMED_PIPE)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int ends[2];
    streams->has_output_copier =
        pipe2(ends, O_CLOEXEC) == 0 &&
        pthread_create(&streams->output_copier, NULL, copy_output, GINT_TO_POINTER(ends[0])) == 0;
    return streams->has_output_copier ? ends[1] : -1;
}

bool standard_streams_init(struct standard_streams *streams) {
    *streams = (struct standard_streams){
        .earlier_flags = {fcntl(STDIN_FILENO, F_GETFL), fcntl(STDOUT_FILENO, F_GETFL)}};
    streams->input = open_input();
    streams->output = open_output(streams);
    return streams->input >= 0 && streams->output >= 0;
}

void standard_streams_deinit(struct standard_streams *streams) {
    if (streams->has_output_copier)
        pthread_join(streams->output_copier, NULL);
    /* libuv makes a pipe non-blocking, and the next program in a script may share it. */
    fcntl(STDIN_FILENO, F_SETFL, streams->earlier_flags[0]);
    fcntl(STDOUT_FILENO, F_SETFL, streams->earlier_flags[1]);
}
