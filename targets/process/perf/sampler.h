/* The stacks of a live process's running threads, got without stopping them. A stop cuts short a
 * large write that is under way, which at a sampler's rate would happen to real programs. */
#pragma once

#include "targets/target.h"

struct sampler;

struct sampler_totals {
    uint64_t lost_count;   /* Samples that there was no room for. */
    uint64_t kernel_count; /* Those that fell in the kernel, if the user may not take such. */
    uint64_t missed_count; /* What else the time is worth: that of threads too brief to sample. */
};

/* `target` must be a live process. Each thread gives `rate` samples for each second that it runs.
 * Fails if the kernel does not allow it. The sampler may outlive the target. */
struct sampler *sampler_create(struct target *target, int rate, struct error *error);

/* Takes NULL too. */
void sampler_destroy(struct sampler *sampler);

/* Appends an entry to a thread list for each sample since the last call. A stack that is deeper
 * than the kernel's copy ends as unreadable. */
bool sampler_take(struct sampler *sampler, struct target *target, const struct walk_options *walk,
                  GArray *threads, struct error *error);

struct sampler_totals sampler_totals(const struct sampler *sampler);
