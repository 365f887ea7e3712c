/* A live process's side of its address map: its regions, its files and its root directory. */
#pragma once

#include "targets/target.h"

struct process_map {
    struct map_source source;
    struct reader memory;
    struct target *target; /* Its `arch` is set each time the regions are listed. */
    int process;           /* The /proc/PID directory, borrowed. */
    uint64_t start_ticks;
    /* A leader that has exited has no memory and no files, so all goes through a live thread. */
    int tid;
    int thread;              /* Its /proc/TID directory. */
    enum thread_state state; /* Its state when it was last chosen. */
    char *root_prefix;
};

void process_map_init(struct process_map *map, struct target *target, int process);
void process_map_deinit(struct process_map *map);

/* Makes `tid` a live thread. False if the process has none. */
bool process_map_choose_thread(struct process_map *map);
