/* Tells the monitors of one process's handles when it is paused, crashes or exits. It does nothing
 * to the process. Thread-safe. */
#pragma once

#include "targets/run_monitor.h"

struct watch;

/* `process` is its /proc directory. */
struct watch *watch_create(int pid, int process, struct error *error);
void watch_destroy(struct watch *watch);

/* The monitor is borrowed. The second returns how many are left. */
void watch_add(struct watch *watch, struct run_monitor *monitor);
size_t watch_remove(struct watch *watch, struct run_monitor *monitor);

void watch_count_pause(struct watch *watch, int change);

/* A `tid` of 0 says that the process is no longer held at its signal. */
void watch_note_crash(struct watch *watch, int tid, int signal);
bool watch_has_crash(struct watch *watch);

/* For a tracer, which always learns the status. Only the leader's death counts. */
void watch_note_death(struct watch *watch, int tid, int wait_status);
