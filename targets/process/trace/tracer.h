/* Stops threads with ptrace, in ways that they cannot notice: no signal is sent or lost, a stopped
 * process stays stopped, and a system call that the stop broke is restarted.
 *
 * ptrace ties a thread to the one thread that seized it, so all of this runs on a thread made for
 * the purpose. When that exits, even by SIGKILL, the kernel lets go of whatever it still holds.
 * Nothing else frees a thread that was seized but never stopped. */
#pragma once

#include "unwind/arch/arch.h"

#include <signal.h>

struct tracee {
    int tid;
    /* Restart a call that has a timeout, too. That starts the timeout afresh. */
    bool restarts_timeouts;
    bool is_unlikely_to_stop; /* Ask it to, but do not wait. */
    /* Optional. It is asked at the last moment, and if it says no, the tracee stays free. */
    bool (*may_stop)(struct tracee *tracee);
    enum {
        TRACEE_FREE,
        TRACEE_SEIZED, /* Asked to stop, and has not. */
        TRACEE_STOPPED,
        TRACEE_RELEASED,
        TRACEE_REFUSED,
        TRACEE_GONE,
        TRACEE_RENAMED, /* By an exec. It may be held under its new id, until the job ends. */
    } state;
    bool is_group_stopped;
    bool is_rewound;         /* To repeat a call. `registers` are from before that. */
    const struct arch *arch; /* NULL if its registers fit none. */
    struct registers registers;
    void *context;
};

/* Runs `job` on a new thread, and waits for it. False if no thread could be made. */
bool tracer_run(void *(*job)(void *), void *context);

/* The rest are for a job's own thread. */

/* Stops the tracees, and calls `on_stop`, if there is one, as soon as each has. Gives up on the
 * rest after a second in which none has. Tracees that are not free are only kept track of. */
void tracer_stop(struct tracee **tracees, size_t count, void (*on_stop)(struct tracee *));

/* Does nothing unless the tracee is stopped. */
void tracer_release(struct tracee *tracee);

/* After their release, waits for the threads of a stopped process to be stopped again. They run no
 * code of their own before that, but /proc shows them as running. `process` is its directory. */
void tracer_settle(int process, struct tracee **tracees, size_t count);

/* Deals with late stops and with deaths. A parent is not told of a death until this has run. */
void tracer_attend(struct tracee **tracees, size_t count);

/* The rest are for a thread that goes on tracing while its tracees run. */

/* Such a thread runs jobs too, and these stand in for the functions of the same names. */
struct tracer_host {
    void (*stop)(struct tracer_host *host, struct tracee **tracees, size_t count,
                 void (*on_stop)(struct tracee *));
    void (*release)(struct tracer_host *host, struct tracee *tracee);
};

enum {
    TRACER_PATIENCE_US = 1000000
};

/* From now on, `tracer_wake` interrupts this thread's waits. */
void tracer_become_host(struct tracer_host *host);
void tracer_wake(pthread_t thread);

/* Whether `tracer_stop` is to stop this one. */
bool tracer_is_due(struct tracee *tracee);

/* Seizes a thread without stopping it, with PTRACE_O_ options. False with errno set. */
bool tracer_seize(int tid, long options);

/* Asks a seized thread to stop. False with errno set. */
bool tracer_interrupt(int tid);

/* Looks at the next event without collecting it. False if there is none, or with errno set. */
bool tracer_peek(siginfo_t *event, bool may_block);
void tracer_collect(int tid);
bool tracer_is_trap(const siginfo_t *event);

/* What waitpid would give for an event that is not a trap. */
int tracer_wait_status(const siginfo_t *event);

/* For a tracee in a stop. Makes it stopped, and sets a call that the stop broke to restart. */
void tracer_read_registers(struct tracee *tracee);
