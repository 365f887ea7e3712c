#include "server/job.h"

#include "server/descriptors.h"
#include "server/log.h"
#include "server/run_events.h"

void job_fail(struct job *job, const struct error *error) {
    job->has_failed = true;
    log_refusal(job->client, job->request.method ? job->request.method : "a request", error);
    envelope_append_error(g_string_truncate(job->response, 0), job->request.id, error);
}

static void close_subject(struct job *job) {
    struct lane *lane = job->lane;
    if (lane->subject.target && lane->handle) {
        job->service->target_count--;
        log_line(LOG_LEVEL_INFO, job->client, "detached target %d", lane->handle);
    }
    subject_close(&lane->subject);
}

static void log_opening(const struct job *job) {
    const struct lane *lane = job->lane;
    const struct target *target = lane->subject.target;
    const char *place = json_string(job->request.parameters, "remote");
    place = place ? place : json_string(job->request.parameters, "core");
    char handle[32];
    g_snprintf(handle, sizeof handle, "attached target %d to", lane->handle);
    if (target->pid || place)
        log_line(LOG_LEVEL_INFO, job->client, "%s pid %d (%s)%s%s",
                 lane->handle ? handle : "opened", target->pid, target->name, place ? " at " : "",
                 place ? place : "");
}

/* What lets a process go is never refused. */
static bool check_descriptors(const struct job *job, struct error *error) {
    int limit = job->service->descriptor_limit;
    return limit == 0 || job->method->role == METHOD_CLOSES_SUBJECT ||
           job->method->run == run_resume || descriptors_check(limit, error);
}

static bool check_subject(struct job *job, struct method_call *call, struct error *error) {
    struct target *target = job->lane->subject.target;
    call->target = target;
    call->labels = job->lane->subject.labels;
    call->handle = job->lane->handle;
    if (!target)
        return lane_refuse_handle(job->lane->handle, error);
    return job->method->role == METHOD_CLOSES_SUBJECT || job->method->role == METHOD_WAITS ||
           target->operations->check(target, &call->state, error);
}

static bool reach_subject(struct job *job, struct method_call *call, struct error *error) {
    struct lane *lane = job->lane;
    if (!check_descriptors(job, error))
        return false;
    if (check_subject(job, call, error))
        return true;
    /* A one-off question is about whatever has that pid or path now. */
    if (lane->handle && job->method->role != METHOD_OPENS_SUBJECT)
        return false;
    close_subject(job);
    if (!subject_open(&lane->subject, job->service, call->parameters, lane->handle == 0,
                      job->is_unwanted, error))
        return false;
    job->service->target_count += lane->handle != 0;
    log_opening(job);
    return check_subject(job, call, error);
}

/* A process seems gone when its files cannot be opened. */
static void blame_descriptors(const struct job *job, struct error *error) {
    if (error->kind == ERROR_NO_SUCH_PROCESS && job->service->descriptor_limit)
        descriptors_check(descriptors_limit(), error);
}

static void answer(struct job *job) {
    struct method_call call = {
        job->service,        job->request.parameters,    .monitor = job->monitor,
        .mark = job->mark,   .deadline = job->wake_time, .search = job->search,
        .out = job->response};
    struct error error;
    envelope_begin_result(job->response, job->request.id);
    if ((!job->lane || reach_subject(job, &call, &error)) && job->method->run(&call, &error)) {
        g_string_append_c(job->response, '}');
    } else {
        blame_descriptors(job, &error);
        job_fail(job, &error);
    }
    if (job->lane && job->lane->subject.target)
        address_map_finish_request(job->lane->subject.target->map);
}

static void take_monitor(struct job *job) {
    const struct target *target = job->lane->subject.target;
    if (!target || !target->monitor)
        return;
    job->monitor = run_monitor_share(target->monitor);
    job->mark = run_monitor_mark(job->monitor);
    job->handle = job->lane->handle;
}

/* True if the wait goes on, on the other side of its lane. */
static bool take_turn(struct job *job) {
    if (!job->lane) {
        if (job->search)
            function_search_rest(job->search, job->monitor, job->mark, job->wake_time);
        return job->search != NULL;
    }
    if (!job->monitor)
        take_monitor(job);
    const char *function = json_string(job->request.parameters, "function");
    job->wake_time = wait_deadline(job->request.parameters);
    if (!job->monitor || !function)
        return job->monitor != NULL;
    if (!job->search)
        job->search = function_search_create(function, job->wake_time);
    if (*job->is_unwanted || function_search_look(job->search, &job->lane->subject))
        return false;
    job->wake_time = function_search_plan_rest(job->search);
    return true;
}

bool job_has_news(const struct job *job) {
    return job->kind == JOB_REQUEST ? run_monitor_has_halted(job->monitor, job->mark)
                                    : run_monitor_has_event(job->monitor);
}

static void run_request(struct job *job) {
    if (job->method->role == METHOD_WAITS && take_turn(job))
        return;
    if (!*job->is_unwanted)
        answer(job);
    if (job->search) {
        g_clear_pointer(&job->search, function_search_destroy);
        g_clear_pointer(&job->monitor, run_monitor_release);
    }
    bool opens = job->method->role == METHOD_OPENS_SUBJECT;
    if (opens && !job->has_failed)
        take_monitor(job);
    else if (opens || job->method->role == METHOD_CLOSES_SUBJECT)
        close_subject(job);
}

void job_run(struct job *job) {
    if (job->kind == JOB_REQUEST)
        run_request(job);
    else if (job->kind == JOB_CLOSING)
        close_subject(job);
    else
        append_next_event(job->response, job->monitor, job->handle);
}
