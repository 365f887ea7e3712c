#include "server/methods.h"

enum {
    PROTOCOL_VERSION = 1
};

bool run_hello(struct method_call *call, struct error *error) {
    (void)error;
    cJSON *result = cJSON_CreateObject();
    cJSON_AddStringToObject(result, "name", "stackd");
    cJSON_AddStringToObject(result, "version", STACKD_VERSION);
    cJSON_AddNumberToObject(result, "protocol", PROTOCOL_VERSION);
    cJSON *names = cJSON_AddArrayToObject(result, "architectures");
    for (const struct arch *const *arch = architectures; *arch; arch++)
        cJSON_AddItemToArray(names, cJSON_CreateString((*arch)->name));
    json_append_tree(call->out, result);
    return true;
}

static void add_count(cJSON *object, const char *key, uint64_t count) {
    cJSON_AddNumberToObject(object, key, (double)count);
}

static cJSON *add_level(cJSON *cache, const char *key, uint64_t hits, uint64_t misses) {
    cJSON *level = cJSON_AddObjectToObject(cache, key);
    add_count(level, "hits", hits);
    add_count(level, "misses", misses);
    return level;
}

bool run_stats(struct method_call *call, struct error *error) {
    (void)error;
    struct module_cache_stats stats = module_cache_stats(call->service->cache);
    cJSON *result = cJSON_CreateObject();
    add_count(result, "connections", call->service->session_count);
    add_count(result, "targets", call->service->target_count);
    add_count(result, "requests", call->service->request_count);
    add_count(result, "remoteRoundTrips", call->service->round_trip_count);
    cJSON *cache = cJSON_AddObjectToObject(result, "cache");
    add_count(cache, "bytes", stats.size);
    add_count(cache, "limit", stats.limit);
    add_count(cache, "evictions", stats.evictions);
    add_count(add_level(cache, "modules", stats.module_hits, stats.module_misses), "count",
              stats.module_count);
    add_level(cache, "rows", stats.counters.row_hits, stats.counters.row_misses);
    add_level(cache, "names", stats.counters.name_hits, stats.counters.name_misses);
    json_append_tree(call->out, result);
    return true;
}
