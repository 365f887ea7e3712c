/* The walk: from one thread's registers to its frames. It does no I/O of its own, and gives
 * addresses only. Names are found afterwards, once the target has been let go. */
#pragma once

#include "modules/map/address_map.h"
#include "unwind/arch/arch.h"

enum {
    WALK_MAX_FRAMES = 4000000,
    /* In all threads of a remote or a core, which could give every thread the same vast stack. */
    WALK_MAX_TOTAL_FRAMES = 2 * WALK_MAX_FRAMES,
};

/* How a frame was found, most trusted first. */
enum frame_method {
    METHOD_CONTEXT,
    METHOD_SIGNAL,
    METHOD_CFI,
    METHOD_EHABI,
    METHOD_ANALYSIS,
    METHOD_FRAME_CHAIN,
    METHOD_SCAN,
    METHOD_COUNT,
};

#define METHOD_BIT(method) (1u << (method))
#define ALL_METHODS (METHOD_BIT(METHOD_COUNT) - 1)

struct frame {
    uint64_t pc;
    uint64_t sp;
    struct mapping *mapping; /* NULL if pc is not in code. */
    enum frame_method method;
    bool is_after_call; /* pc is a return address, not the instruction about to run. */
    bool is_trampoline; /* It returns from a signal handler. */
    bool is_excluded;
    bool follows_gap; /* Frames may be missing between this one and the one before it. */
};

/* The address that stands for a frame in every look-up. A return address may lie past the end of
 * the calling function, or on the next line. */
static inline uint64_t frame_address(const struct frame *frame) {
    return frame->pc - frame->is_after_call;
}

enum end_reason {
    END_OUTERMOST,
    END_LIMIT,
    END_STOP_AT,
    END_UNREADABLE,
    END_CYCLE,
    END_NO_RULE,
    END_UNAVAILABLE,
    END_UNFLUSHED, /* The next frame's register window is not in memory. */
};

/* Zero-initialize. The frames are valid until the address map's request ends. */
struct stack {
    struct frame *frames;
    struct registers *registers; /* One for each frame, if they were asked for. */
    size_t count;
    size_t capacity;
    enum end_reason end;
    uint64_t unreadable_address;
    bool lacked_register; /* Knowing more registers at the start might have given more. */
};

/* A module's name or path, or else the addresses from `start` up to `end`. */
struct exclusion {
    const char *module;
    uint64_t start;
    uint64_t end;
};

struct walk_options {
    size_t max_frames; /* Not counting excluded ones. */
    unsigned methods;
    bool keeps_registers;
    const struct exclusion *exclusions;
    size_t exclusion_count;
};

/* One target at one instant. */
struct walk_subject {
    const struct arch *arch;
    struct address_map *map;
    struct reader *memory;
};

/* Replaces what `stack` held. `registers` must have at least pc and sp. */
void walk_stack(const struct walk_subject *subject, const struct walk_options *options,
                const struct registers *registers, struct stack *stack);

/* The same for one of many threads. It takes its frames out of `room`, which starts at
 * WALK_MAX_TOTAL_FRAMES, and ends at the limit once there is none. */
void walk_stack_within(const struct walk_subject *subject, const struct walk_options *options,
                       const struct registers *registers, struct stack *stack, size_t *room);

void stack_deinit(struct stack *stack);
