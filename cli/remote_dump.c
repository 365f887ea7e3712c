#include "cli/remote_dump.h"

#include "cli/commands.h"
#include "cli/interruption.h"

enum {
    WAIT_SLICE_MS = 100 /* How soon a signal is noticed. */
};

/* Moves what is for `attach` out of `parameters`. */
static cJSON *split_off_opening(cJSON *parameters) {
    cJSON *opening = cJSON_CreateObject();
    for (const char *name = "pid"; name; name = subject_opening_parameter(parameters))
        cJSON_AddItemToObject(opening, name, cJSON_DetachItemFromObject(parameters, name));
    return opening;
}

/* The parsed result; or NULL, with the error in `outcome`. */
static cJSON *call(struct client *client, const char *method, const cJSON *parameters,
                   struct reply *outcome) {
    struct reply reply = client_call(client, method, parameters);
    cJSON *result = reply.result ? cJSON_Parse(reply.result->str) : NULL;
    outcome->error = g_steal_pointer(&reply.error);
    if (!result && !outcome->error)
        outcome->error = reply_error_create(ERROR_SYSTEM, "the reply is not from a stackd server");
    reply_deinit(&reply);
    return result;
}

static bool is_in_state(const cJSON *status, const char *state) {
    return g_strcmp0(json_string(status, "state"), state) == 0;
}

static cJSON *explain_no_crash(const cJSON *status) {
    const char *signal = json_string(status, "signal");
    g_autofree char *message =
        !is_in_state(status, "exited") ? g_strdup("interrupted before the program crashed")
        : signal ? g_strdup_printf("the program was ended by %s, with no crash to dump", signal)
                 : g_strdup_printf("the program exited with status %d, with no crash to dump",
                                   (int)json_integer(status, "exitCode"));
    return reply_error_create(ERROR_NO_SUCH_PROCESS, message);
}

/* Returns the error, or NULL once the program has crashed. */
static cJSON *run_to_crash(struct client *client, const cJSON *target) {
    struct reply outcome = {0};
    g_autoptr(cJSON) slice = cJSON_Duplicate(target, true);
    cJSON_AddNumberToObject(slice, "timeoutMs", 0);
    /* A resume would deliver the signal of a program that has crashed already. */
    g_autoptr(cJSON) status = call(client, "wait", slice, &outcome);
    if (is_in_state(status, "paused")) {
        /* It fails if the program is quick to exit, which the wait will tell. */
        struct reply resumed = client_call(client, "resume", target);
        reply_deinit(&resumed);
        cJSON_SetNumberValue(cJSON_GetObjectItem(slice, "timeoutMs"), WAIT_SLICE_MS);
        do {
            cJSON_Delete(status);
            status = call(client, "wait", slice, &outcome);
        } while (is_in_state(status, "running") && !interruption_signal());
    }
    if (!is_in_state(status, "stopped"))
        return status ? explain_no_crash(status) : outcome.error;
    complain("thread %d got %s", (int)json_integer(status, "tid"), json_string(status, "signal"));
    return NULL;
}

static struct reply dump_crash(struct client *client, const cJSON *all_parameters) {
    struct reply outcome = {0};
    g_autoptr(cJSON) parameters = cJSON_Duplicate(all_parameters, true);
    g_autoptr(cJSON) opening = split_off_opening(parameters);
    g_autoptr(cJSON) attached = call(client, "attach", opening, &outcome);
    if (!attached)
        return outcome;
    g_autoptr(cJSON) target = cJSON_CreateObject();
    cJSON_AddNumberToObject(target, "target", (double)json_integer(attached, "target"));
    cJSON_AddNumberToObject(parameters, "target", (double)json_integer(attached, "target"));
    outcome.error = run_to_crash(client, target);
    if (!outcome.error)
        outcome = client_call(client, "stacks", parameters);
    struct reply detached = client_call(client, "detach", target);
    reply_deinit(&detached);
    return outcome;
}

struct reply remote_dump(struct client *client, const cJSON *parameters, bool continues) {
    interruption_defer();
    struct reply reply =
        continues ? dump_crash(client, parameters) : client_call(client, "stacks", parameters);
    interruption_allow();
    return reply;
}
