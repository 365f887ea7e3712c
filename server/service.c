#include "server/service.h"

#include "unwind/arch/arch.h"

void service_init(struct service *service, size_t cache_limit, struct debug_fetcher *fetcher) {
    *service = (struct service){.cache = module_cache_create(cache_limit, arch_decode_plt),
                                .fetcher = fetcher,
                                .spare.lock = PTHREAD_MUTEX_INITIALIZER};
}

void service_deinit(struct service *service) {
    spare_buffer_deinit(&service->spare);
    module_cache_destroy(service->cache);
}
