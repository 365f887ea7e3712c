/* Gets the stacks of a live process's threads, disturbing each as little as it can. */
#pragma once

#include "targets/process/capture/probe.h"
#include "targets/process/capture/transfer_guard.h"
#include "targets/process/process_private.h"

/* What is remembered about a thread between requests. None of it can change an answer. */
struct known_thread {
    struct probe probe;
    size_t stack_size; /* The bytes that its last walk read; 0 before the first. */
    bool is_scattered; /* Its last walk read too far and wide for one copy. */
    struct transfer_guard guard;
};

void known_thread_destroy(void *known);

/* The caller holds the control's lock. */
bool process_capture(struct process *process, const struct capture_request *request,
                     GArray *threads, struct error *error);
