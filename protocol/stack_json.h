/* Threads and their frames as JSON. */
#pragma once

#include "protocol/labels.h"
#include "protocol/view.h"
#include "targets/target.h"

const char *thread_state_name(enum thread_state state);

/* The level of names that writing with `view` needs `labels` to be prepared for. */
enum symbol_level view_name_level(const struct view *view);

/* Appends the items of a list: for each distinct stack, the first thread that has it. */
void json_append_groups(GString *out, const GArray *threads, const struct arch *arch,
                        const struct view *view, struct labels *labels);

/* With no `view`, the thread's frames are left out. */
void json_append_thread(GString *out, const struct thread *thread, const struct arch *arch,
                        const struct view *view, struct labels *labels);

/* Appends `frames` and `end`. Unless `missing_size` is 0, an unreadable end has it as `length`. */
void json_members_of_walk(GString *out, const struct stack *stack, uint64_t missing_size,
                          const struct arch *arch, const struct view *view, struct labels *labels);
