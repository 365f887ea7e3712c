#include "targets/target.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static void thread_deinit(void *pointer) {
    struct thread *thread = pointer;
    stack_deinit(&thread->stack);
    g_free(thread->message);
    thread_wait_destroy(thread->wait);
}

GArray *thread_list_create(void) {
    GArray *threads = g_array_new(false, true, sizeof(struct thread));
    g_array_set_clear_func(threads, thread_deinit);
    return threads;
}

static int compare_tid(const void *key, const void *item) {
    int first = *(const int *)key;
    int second = ((const struct thread *)item)->tid;
    return (first > second) - (first < second);
}

static int compare_threads(const void *a, const void *b) {
    const struct thread *first = a;
    const struct thread *second = b;
    int order = !first->signal[0] - !second->signal[0];
    return order ? order : compare_tid(&first->tid, second);
}

void thread_list_sort(GArray *threads) {
    g_array_sort(threads, compare_threads);
}

const struct thread *thread_list_find(const GArray *threads, int tid) {
    const struct thread *first = (const struct thread *)threads->data;
    if (threads->len == 0 || first->tid == tid)
        return threads->len ? first : NULL;
    return bsearch(&tid, first + 1, threads->len - 1, sizeof *first, compare_tid);
}

static bool check_path(const char *role, const char *path, int flags, int *descriptor,
                       struct error *error) {
    int opened = open(path, O_PATH | O_CLOEXEC | flags);
    if (opened < 0)
        return FAIL(error, ERROR_BAD_FILE, "cannot use %s as the %s: %s", path, role,
                    g_strerror(errno));
    if (descriptor)
        *descriptor = opened;
    else
        close(opened);
    return true;
}

bool target_init(struct target *target, struct map_source *source,
                 const struct target_options *options, struct error *error) {
    source->search =
        (struct file_search){.target_root = FILE_OUR_ROOT,
                             .sysroot = FILE_OUR_ROOT,
                             .executable = g_strdup(options->executable),
                             .debug_directories = g_strdupv(options->debug_directories),
                             .fetcher = options->fetcher};
    target->source = source;
    target->map = address_map_create(source, options->cache);
    /* A debug directory need not exist yet: files that appear there later are picked up. */
    return (!options->executable ||
            check_path("executable", options->executable, 0, NULL, error)) &&
           (!options->sysroot ||
            check_path("sysroot", options->sysroot, O_DIRECTORY, &source->search.sysroot, error));
}

void target_destroy(struct target *target) {
    if (target->operations->detach)
        target->operations->detach(target);
    else if (target->operations->resume)
        target->operations->resume(target);
    address_map_destroy(target->map);
    struct file_search *search = &target->source->search;
    if (search->sysroot != FILE_OUR_ROOT)
        close(search->sysroot);
    g_free((char *)search->executable);
    g_strfreev(search->debug_directories);
    target->operations->destroy(target);
}
