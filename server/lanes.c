#include "server/lanes.h"

enum {
    MAX_TARGETS = 1024, /* For each session. */
    MAX_LANES = 4096,   /* For the whole service. Each may need a thread. */
    /* Subjects of one-off questions stay open, so that a repeat is as fast as with a handle. */
    MAX_ONE_OFF_LANES = 8,
};

void lanes_init(struct lanes *lanes, struct service *service) {
    *lanes = (struct lanes){service, g_hash_table_new(NULL, NULL)};
}

void lanes_deinit(struct lanes *lanes) {
    g_hash_table_unref(lanes->by_handle);
}

static struct lane *lane_create(struct service *service, struct error *error) {
    if (service->lane_count >= MAX_LANES) {
        error_format(error, ERROR_LIMIT,
                     "the server is at its limit of %d targets; some client must detach one first",
                     MAX_LANES);
        return NULL;
    }
    service->lane_count++;
    return g_new0(struct lane, 1);
}

void lane_destroy(struct lanes *lanes, struct lane *lane) {
    lanes->service->lane_count--;
    g_free(lane->key);
    g_free(lane);
}

struct lane *lanes_find(const struct lanes *lanes, int handle) {
    return g_hash_table_lookup(lanes->by_handle, GINT_TO_POINTER(handle));
}

bool lane_refuse_handle(int handle, struct error *error) {
    return FAIL(
        error, ERROR_UNKNOWN_TARGET,
        "this connection has no target %d; a handle comes from attach, and lasts until detach "
        "or the end of its connection",
        handle);
}

/* Handles count up from 1 as `attach` requests arrive, so a client can send requests for a target
 * without waiting for the reply. So one that is refused uses up its number too. */
static struct lane *lane_for_attach(struct lanes *lanes, struct error *error) {
    lanes->last_handle += lanes->last_handle < INT32_MAX;
    if (g_hash_table_size(lanes->by_handle) == MAX_TARGETS || lanes->last_handle == INT32_MAX) {
        error_format(error, ERROR_LIMIT, "a connection may have %d targets; detach one first",
                     MAX_TARGETS);
        return NULL;
    }
    struct lane *lane = lane_create(lanes->service, error);
    if (!lane)
        return NULL;
    lane->handle = lanes->last_handle;
    g_hash_table_insert(lanes->by_handle, GINT_TO_POINTER(lane->handle), lane);
    return lane;
}

static struct lane *lane_for_handle(struct lanes *lanes, const cJSON *parameters,
                                    struct error *error) {
    const char *option = subject_opening_parameter(parameters);
    if (option) {
        error_format(error, ERROR_INVALID_PARAMS, "with a \"target\", give \"%s\" to attach",
                     option);
        return NULL;
    }
    int handle = (int)json_integer(parameters, "target");
    struct lane *lane = lanes_find(lanes, handle);
    if (!lane)
        lane_refuse_handle(handle, error);
    return lane;
}

static int compare_key(const void *lane, const void *key) {
    return strcmp(((const struct lane *)lane)->key, key);
}

static struct lane *lane_for_one_off(struct lanes *lanes, const cJSON *parameters,
                                     struct error *error) {
    g_autofree char *key = subject_key(parameters);
    GList *item = g_queue_find_custom(&lanes->one_offs, key, compare_key);
    struct lane *lane = item ? item->data : lane_create(lanes->service, error);
    if (!lane)
        return NULL;
    if (item)
        g_queue_delete_link(&lanes->one_offs, item);
    else
        lane->key = g_steal_pointer(&key);
    g_queue_push_tail(&lanes->one_offs, lane);
    return lane;
}

struct lane *lanes_choose(struct lanes *lanes, const struct method *method, const cJSON *parameters,
                          struct error *error) {
    if (method->role == METHOD_OPENS_SUBJECT)
        return lane_for_attach(lanes, error);
    return parameter_get(parameters, "target") ? lane_for_handle(lanes, parameters, error)
                                               : lane_for_one_off(lanes, parameters, error);
}

struct lane *lanes_surplus(const struct lanes *lanes) {
    return lanes->one_offs.length > MAX_ONE_OFF_LANES ? lanes->one_offs.head->data : NULL;
}

GList *lanes_list(const struct lanes *lanes) {
    return g_list_concat(g_hash_table_get_values(lanes->by_handle),
                         g_list_copy(lanes->one_offs.head));
}

void lanes_forget(struct lanes *lanes, struct lane *lane) {
    lane->is_closing = true;
    g_hash_table_remove(lanes->by_handle, GINT_TO_POINTER(lane->handle));
    g_queue_remove(&lanes->one_offs, lane);
}
