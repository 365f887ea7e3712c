#include "targets/wait.h"

struct thread_wait *thread_wait_create(const struct system_call *call, uint64_t sp,
                                       uint64_t sleep_id) {
    struct thread_wait *wait = g_new(struct thread_wait, 1);
    *wait = (struct thread_wait){*call, sp, sleep_id};
    return wait;
}

void thread_wait_destroy(struct thread_wait *wait) {
    if (!wait)
        return;
    g_clear_pointer(&wait->files, g_array_unref);
    g_clear_pointer(&wait->children, g_array_unref);
    g_free(wait->symbol);
    g_free(wait);
}

static void open_file_deinit(void *pointer) {
    struct open_file *file = pointer;
    g_free(file->path);
    g_free(file->protocol);
    g_free(file->local);
    g_free(file->peer);
}

void thread_wait_add_file(struct thread_wait *wait, struct open_file file) {
    if (!wait->files) {
        wait->files = g_array_new(false, false, sizeof file);
        g_array_set_clear_func(wait->files, open_file_deinit);
    }
    wait->kind = WAIT_FILES;
    g_array_append_val(wait->files, file);
}
