/* One request's attempts at the stack of one thread, and the two ways to take it. For capture.c. */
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
    bool needs_stop;
    bool is_live; /* Walk while the thread is still, since a copy would not do. */
    bool has_run; /* It was seen to run just now, so any call that it is in has only just begun. */
    bool is_walked; /* `thread` has a whole walk, though a stop may give a better one. */
    bool is_from_stop;
    bool doubts_map; /* It has run since a walk that rested on what was loaded. */
    unsigned looks;
    unsigned refusals;
    int64_t guarded_since;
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

/* Ends a shot with whatever it has. */
void shot_give_up(struct shot *shot, const char *message);
