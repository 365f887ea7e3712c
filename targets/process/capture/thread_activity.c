#include "targets/process/capture/thread_activity.h"

#include <unistd.h>

/* "NANOSECONDS_RUN NANOSECONDS_WAITED TURNS" */
static void read_schedstat(const struct probe *probe, struct thread_activity *activity) {
    g_autoptr(GString) text = probe_read(probe, "schedstat");
    char *next = text->str;
    uint64_t numbers[3];
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        numbers[i] = strtoull(next, &next, 10);
    activity->turns = numbers[2];
    uint64_t ticks = activity->user_ticks + activity->kernel_ticks;
    activity->run_us = (int64_t)(activity->turns ? numbers[0] / 1000
                                                 : ticks * G_USEC_PER_SEC / sysconf(_SC_CLK_TCK));
}

struct thread_activity thread_activity_read(const struct probe *probe) {
    g_autoptr(GString) io = probe_read(probe, "io");
    g_autoptr(GString) status = probe_read(probe, "status");
    struct thread_activity activity = {
        .user_ticks = probe->stat.user_ticks,
        .kernel_ticks = probe->stat.kernel_ticks,
        .sleeps = procfs_status_number(status->str, "voluntary_ctxt_switches"),
        .reads = procfs_status_number(io->str, "syscr"),
        .writes = procfs_status_number(io->str, "syscw"),
        .written_bytes = procfs_status_number(io->str, "wchar")};
    read_schedstat(probe, &activity);
    uint64_t ended_turns =
        activity.sleeps + procfs_status_number(status->str, "nonvoluntary_ctxt_switches");
    activity.is_on_processor = activity.turns == ended_turns + 1;
    return activity;
}

uint64_t thread_activity_read_sleeps(const struct probe *probe) {
    g_autoptr(GString) status = probe_read(probe, "status");
    return procfs_status_number(status->str, "voluntary_ctxt_switches");
}
