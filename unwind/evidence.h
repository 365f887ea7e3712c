/* Tests of a proposed caller against the code and the live stack. */
#pragma once

#include "unwind/analysis/analysis.h"
#include "unwind/analysis/layout.h"
#include "unwind/strategy.h"

/* Whether a return could go to the caller at all: it is in code, just after a call or at one of the
 * honest exceptions, and its frame is above the callee's. Only a frame that has made no call
 * can be empty. */
static inline bool is_plausible(const struct frame_state *callee,
                                const struct frame_state *caller) {
    bool has_frame =
        callee->frame.is_after_call && !(callee->site && callee->site->follows_helper_call);
    return state_may_be_returned_to(caller) && caller->frame.sp >= callee->frame.sp + has_frame;
}

enum fit {
    FIT_NO,       /* The caller's call cannot have led to the callee's code. */
    FIT_UNLIKELY, /* Only if what looks like a switch there leads to other code. */
    FIT_MAYBE,    /* It calls through a pointer, or a function that tail-calls through one. */
    FIT_YES,
};

/* With `follows_slots`, a call to another module is looked up in the target's GOT. On FIT_YES by
 * way of the target's code, `layout` is the callee's as seen from there; otherwise it is not known.
 * It may be NULL. */
enum fit call_fit(struct walker *walker, const struct frame_state *callee,
                  const struct frame_state *caller, bool follows_slots, struct layout *layout);

/* Whether what the caller calls could have a frame of its own within `size` bytes, and make a call
 * from it. Its call cannot be live otherwise, if there are frames that far below it. */
bool call_may_go_deeper(struct walker *walker, const struct frame_state *caller, uint64_t size);

/* Whether what the caller calls is seen to have a frame that starts at `lost`'s sp and keeps its
 * return address where the caller's was found. If so, `caller` gets the registers saved there. */
bool call_fills_gap(struct walker *walker, const struct frame_state *lost,
                    struct frame_state *caller);

/* Where walking on from a frame leads. Stale frames in dead stack space often lead from one to the
 * next, but where they meet the live stack, the call there is to some other function. */
enum trial {
    TRIAL_MISFIT,
    TRIAL_BROKEN_AT_ONCE,
    TRIAL_BROKEN_LATER,
    TRIAL_FIBER_BASE, /* Or a zero return address. */
    /* The rest reach the thread's base, or go so far up that the frames cannot all be stale. */
    TRIAL_BY_POINTER, /* On the way is a call through a pointer, where stale frames could join. */
    TRIAL_THREAD_BASE,
};

enum trial try_callers(struct walker *walker, const struct frame_state *state);

const struct analysis *state_analysis(struct walker *walker, const struct frame_state *state);

/* The step by a row that analysis is certain of, whatever return address it gives. */
struct step step_by_certain_row(struct walker *walker, const struct frame_state *callee,
                                struct frame_state *caller);

/* The same, or else by the best row that is more than a guess. Code that runs into a call that
 * never returns, such as the stack protector's, has no other kind. */
struct step step_by_likely_row(struct walker *walker, const struct frame_state *callee,
                               struct frame_state *caller);
