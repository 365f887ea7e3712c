/* A target: where registers and memory come from. One thread at a time may use a target, but it
 * need not be the same thread. Any call may block. */
#pragma once

#include "targets/wait.h"
#include "unwind/walk.h"

enum {
    THREAD_NAME_SIZE = 64
};

enum thread_state {
    THREAD_RUNNING,
    THREAD_SLEEPING,
    THREAD_UNINTERRUPTIBLE,
    THREAD_STOPPED, /* By a signal. */
    THREAD_TRACED,  /* Held by another debugger. */
    THREAD_PAUSED,  /* Held by us. */
    THREAD_EXITED,
};

struct thread {
    int tid;
    char name[THREAD_NAME_SIZE];
    enum thread_state state;
    struct stack stack;
    char *message;   /* Why the stack is unavailable, or NULL. */
    char signal[24]; /* The one that ends the process, if this thread took it; or "". */
    bool has_fault_address;
    uint64_t fault_address;
    struct thread_wait *wait; /* NULL unless it is known to be in a system call. */
};

/* An empty array of struct thread, which frees their stacks and messages with it. */
GArray *thread_list_create(void);

/* Puts the threads that have a signal first, and the rest in order of tid. */
void thread_list_sort(GArray *threads);

/* NULL if the list, which is in a target's order, has no such thread. */
const struct thread *thread_list_find(const GArray *threads, int tid);

struct capture_request {
    int tid; /* 0 for every thread. */
    bool is_consistent;
    struct walk_options walk;
    /* The rest are for live processes that are looked at many times a second. */
    bool omits_waits;
    enum {
        STOPS_AS_NEEDED,
        STOPS_AT_ONCE, /* A thread that may be in a transfer is not waited for, and has no stack. */
        STOPS_NEVER,   /* A thread that runs has no stack. */
    } stops;
};

/* What the user said about where a target's files are. */
struct target_options {
    const char *executable;
    const char *sysroot;
    char **debug_directories;
    struct module_cache *cache;
    struct debug_fetcher *fetcher;
};

struct target {
    const struct target_operations *operations;
    const struct arch *arch; /* May change when a process execs. */
    int pid;
    char name[THREAD_NAME_SIZE];
    struct map_source *source;
    struct address_map *map;
    struct run_monitor *monitor; /* NULL unless the target reports its stops and its exit. */
};

/* A file has only `check` and `destroy`, and what a caller supplies has `warn` too. */
struct target_operations {
    /* Fails if the target is no longer there. */
    bool (*check)(struct target *target, enum thread_state *state, struct error *error);
    /* These two append to a thread list, in order of tid, but a thread with a signal comes first.
     * The first leaves the stacks empty. */
    bool (*list_threads)(struct target *target, GArray *threads, struct error *error);
    bool (*capture)(struct target *target, const struct capture_request *request, GArray *threads,
                    struct error *error);
    /* Returns how many bytes from the start of the range could be read. */
    size_t (*read)(struct target *target, uint64_t runtime_address, void *out, size_t size);
    /* Both may be repeated. A core has no `resume`. */
    bool (*pause)(struct target *target, struct error *error);
    void (*resume)(struct target *target);
    void (*destroy)(struct target *target);
    /* Lets go for good, ahead of `destroy`. If it is NULL, `resume` does that. */
    void (*detach)(struct target *target);
    /* Appends messages, from g_malloc, on what may be missing from this request. May be NULL. */
    void (*warn)(struct target *target, GPtrArray *warnings);
};

/* For each kind of target: sets up the map, and the search for files. On failure, still call
 * `target_destroy`. */
bool target_init(struct target *target, struct map_source *source,
                 const struct target_options *options, struct error *error);

/* Resumes the target if it was paused through this object. */
void target_destroy(struct target *target);
