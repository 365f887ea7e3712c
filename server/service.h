/* What all of a server's clients share. Thread-safe. */
#pragma once

#include "modules/module_cache.h"
#include "server/spare_buffer.h"

#include <stdatomic.h>

/* The signals on which stackd lets go of its targets in good order, and then ends. */
#define STOP_SIGNALS SIGINT, SIGTERM, SIGHUP, SIGQUIT

struct service {
    struct module_cache *cache;
    struct debug_fetcher *fetcher; /* NULL unless a debuginfod server has been named. */
    struct spare_buffer spare;
    bool allows_commands; /* As addresses of remotes. Never set in a server. */
    int descriptor_limit; /* 0 unless it is a server's. */
    atomic_size_t target_count;
    atomic_size_t lane_count;
    atomic_size_t remote_count; /* With those being opened, and those of one-off questions. */
    atomic_size_t session_count;
    atomic_uint last_client;
    _Atomic uint64_t request_count;
    _Atomic uint64_t round_trip_count; /* To remotes. */
};

void service_init(struct service *service, size_t cache_limit, struct debug_fetcher *fetcher);
void service_deinit(struct service *service);
