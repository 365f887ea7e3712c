/* One request's attempts at the stack of one thread, and the three ways to take it. */
#pragma once

#include "targets/process/capture/capture.h"
#include "targets/process/stack_window.h"

struct shot {
    struct shoot *shoot;
    struct known_thread *known;
    struct thread *thread; /* The result. */
    enum {
        SHOT_WANTED,
        SHOT_COPIED, /* The registers and the window are of one instant, and await a walk. */
        SHOT_DONE,
        SHOT_GONE,
    } state;
    enum {
        FROM_PROBE,
        FROM_STOP,
        FROM_SNAPSHOT,
    } source; /* Of the registers. */
    bool needs_stop;
    bool is_live; /* Walk while the thread is still, since a copy would not do. */
    bool has_run; /* It was seen to run just now, so any call that it is in has only just begun. */
    bool is_walked;  /* `thread` has a whole walk, though a stop may give a better one. */
    bool doubts_map; /* It has run since a walk that rested on what was loaded. */
    unsigned looks;
    unsigned refusals;
    unsigned stop_tries;
    unsigned snapshot_tries;
    struct guard_wait guard_wait;
    struct perf_snapshot *snapshot; /* The one that is awaited, if any, */
    int64_t earlier_reads;          /* and the process's count of reads before it. */
    struct registers registers;
    struct stack_window window;
};

/* What the shots of one request share. */
struct shoot {
    struct process *process;
    const struct arch *arch;
    const struct capture_request *request;
    struct arena copies;
    uint8_t *live_buffer;
    size_t snapshot_count; /* Of those that are awaited. */
};

/* Each of these takes any shots, and acts on those that it suits. */

/* Takes threads that are blocked, or that the pause holds, without touching them. */
void shots_glimpse(struct shot *shots, size_t count);

/* Stops the threads that need it. If there is a `while_held`, all stay stopped until it has run;
 * otherwise each is let go as soon as it has been taken. */
void shots_stop(struct shot *shots, size_t count, void (*while_held)(void *), void *context);

/* Walks the copies. A shot that turns out to need more is wanted again. */
void shots_walk(struct shot *shots, size_t count);

/* Gives a `wait` to each thread whose stack was taken in a system call. */
void shots_note_calls(struct shot *shots, size_t count);

/* Before the shots are freed. */
void shots_end_snapshots(struct shot *shots, size_t count);

/* The rest are for the files of the three ways. */

/* Ends a shot with whatever it has. */
void shot_give_up(struct shot *shot, const char *message);

/* For a thread that runs. True if it has been taken without a stop, or may yet be if this is called
 * again. */
bool shot_try_snapshot(struct shot *shot);

/* False if the shot has had to be given up. */
bool shot_take_registers(struct shot *shot, const struct tracee *tracee);

/* Sets the window to the top of the stack, ready to be filled. */
void shot_prepare_copy(struct shot *shot, size_t size);

/* Walks the window as it is. False if the walk went as it would have if one of its libraries had
 * gone since the copy. */
bool shot_walk(struct shot *shot);

/* Reads the thread as it goes, so the thread must be still. */
void shot_walk_live(struct shot *shot);
