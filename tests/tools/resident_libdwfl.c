/* The benchmark's warm peer: libdwfl at its quickest. The modules are reported once, and their
 * files and tables stay loaded, so unlike stackd it would not notice a new library.
 *
 *   resident_libdwfl PID
 *
 * For each line of input it walks every thread, and prints how many nanoseconds that took. If the
 * line is "show", each thread's addresses follow on the same line, as " TID:HEX,HEX,". */
#include <elfutils/libdwfl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

struct found {
    pid_t tid;
    Dwarf_Addr pc;
};

static int keep_frame(Dwfl_Frame *frame, void *frames) {
    struct found found = {dwfl_thread_tid(dwfl_frame_thread(frame))};
    if (!dwfl_frame_pc(frame, &found.pc, NULL))
        return DWARF_CB_ABORT;
    g_array_append_val(frames, found);
    return DWARF_CB_OK;
}

static int keep_thread(Dwfl_Thread *thread, void *frames) {
    dwfl_thread_getframes(thread, keep_frame, frames);
    return DWARF_CB_OK;
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void show(const struct found *frames, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || frames[i].tid != frames[i - 1].tid)
            printf(" %d:", frames[i].tid);
        printf("%" PRIx64 ",", frames[i].pc);
    }
}

int main(int argument_count, char **arguments) {
    static const Dwfl_Callbacks callbacks = {dwfl_linux_proc_find_elf,
                                             dwfl_build_id_find_debuginfo};
    int pid = argument_count == 2 ? (int)strtol(arguments[1], NULL, 10) : 0;
    Dwfl *dwfl = dwfl_begin(&callbacks);
    int failed = dwfl_linux_proc_report(dwfl, pid) || dwfl_report_end(dwfl, NULL, NULL) ||
                 dwfl_linux_proc_attach(dwfl, pid, false);
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct found));
    for (char line[16]; !failed && fgets(line, sizeof line, stdin);) {
        int64_t start = nanoseconds();
        failed = dwfl_getthreads(dwfl, keep_thread, g_array_set_size(frames, 0));
        printf("%" PRId64, nanoseconds() - start);
        if (strcmp(line, "show\n") == 0)
            show((struct found *)frames->data, frames->len);
        putchar('\n');
        fflush(stdout);
    }
    if (failed)
        fprintf(stderr, "resident_libdwfl PID: %s\n", dwfl_errmsg(-1));
    dwfl_end(dwfl);
    return failed;
}
