#include "targets/core/core.h"

#include "support/scoped.h"
#include "targets/core/core_map.h"
#include "targets/run_monitor.h"

#include <inttypes.h>

struct core {
    struct target target;
    struct core_file file;
    struct core_notes notes;
    struct core_map map;
    char *path;
    bool is_one_off;
    bool was_checked;
};

static struct core *core_of(struct target *target) {
    return CONTAINER_OF(target, struct core, target);
}

static bool is_still(const struct core *core, int descriptor, struct error *error) {
    struct file_identity now;
    return (file_identify(descriptor, &now) &&
            memcmp(&now, &core->file.identity, sizeof now) == 0) ||
           FAIL(error, ERROR_BAD_FILE, "%s has changed since it was opened; open it again",
                core->path);
}

static bool check(struct target *target, enum thread_state *state, struct error *error) {
    struct core *core = core_of(target);
    *state = THREAD_STOPPED;
    bool is_repeat = core->is_one_off && core->was_checked;
    core->was_checked = true;
    if (!is_repeat)
        return is_still(core, core->file.descriptor, error);
    SCOPED_DESCRIPTOR descriptor = file_open_regular(FILE_OUR_ROOT, core->path);
    return is_still(core, descriptor, error) &&
           (!core_map_has_faults(&core->map) ||
            FAIL(error, ERROR_BAD_FILE, "the files of %s must be sought again", core->path));
}

/* With no `walk`, the stacks are left empty. */
static bool append_threads(struct core *core, int tid, const struct walk_options *walk,
                           GArray *threads, struct error *error) {
    struct walk_subject subject = {core->target.arch, core->target.map, &core->map.memory};
    size_t room = WALK_MAX_TOTAL_FRAMES;
    for (size_t i = 0; i < core->notes.threads->len; i++) {
        const struct core_thread *saved =
            &g_array_index(core->notes.threads, struct core_thread, i);
        struct thread thread = saved->thread;
        if (tid && thread.tid != tid)
            continue;
        if (thread.tid == core->target.pid) /* A core has no other thread's name. */
            g_strlcpy(thread.name, core->target.name, sizeof thread.name);
        if (walk)
            walk_stack_within(&subject, walk, &saved->registers, &thread.stack, &room);
        g_array_append_val(threads, thread);
    }
    thread_list_sort(threads);
    return threads->len > 0 ||
           FAIL(error, ERROR_NO_SUCH_THREAD, "%s has no thread %d", core->path, tid);
}

static bool list_threads(struct target *target, GArray *threads, struct error *error) {
    return append_threads(core_of(target), 0, NULL, threads, error);
}

static bool capture(struct target *target, const struct capture_request *request, GArray *threads,
                    struct error *error) {
    struct core *core = core_of(target);
    return append_threads(core, request->tid, &request->walk, threads, error) &&
           is_still(core, core->file.descriptor, error);
}

static size_t read_memory(struct target *target, uint64_t runtime_address, void *out, size_t size) {
    return core_map_read(&core_of(target)->map, runtime_address, out, size);
}

static bool stay_still(struct target *target, struct error *error) {
    (void)target;
    (void)error;
    return true;
}

/* NULL if it is whole. */
static char *describe_cut(const struct core_file *file) {
    if (file->whole_size == file->identity.size)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "the core is cut short, at %" PRIu64 " of %" PRIu64 " bytes",
                    file->identity.size, file->whole_size);
    if (file->first_lost != UINT64_MAX)
        g_string_append_printf(text, ", and lacks memory from 0x%" PRIx64 " up", file->first_lost);
    return g_string_free(text, false);
}

static void warn(struct target *target, GPtrArray *warnings) {
    struct core *core = core_of(target);
    char *cut = describe_cut(&core->file);
    if (cut)
        g_ptr_array_add(warnings, cut);
    faults_warn(&core->notes.faults, warnings);
    faults_warn(&core->map.faults, warnings);
    module_list_warn(core->map.modules, target->map, warnings);
}

static void destroy(struct target *target) {
    struct core *core = core_of(target);
    g_clear_pointer(&target->monitor, run_monitor_release);
    core_map_deinit(&core->map);
    core_notes_deinit(&core->notes);
    core_file_close(&core->file);
    g_free(core->path);
    g_free(core);
}

/* It answers every wait at once. It has no event to give, as the stop is no news. */
static struct run_monitor *monitor_create(const struct thread *first) {
    struct run_status status = {THREAD_STOPPED, first->signal[0] ? first->tid : 0};
    g_strlcpy(status.signal, first->signal, sizeof status.signal);
    struct run_monitor *monitor = run_monitor_create();
    run_monitor_publish(monitor, &status);
    run_monitor_close(monitor);
    run_monitor_next_event(monitor, &status);
    return monitor;
}

static bool load(struct core *core, struct error *error) {
    struct target *target = &core->target;
    struct core_file *file = &core->file;
    struct core_notes *notes = &core->notes;
    target->arch = arch_for_elf(file->machine, file->format);
    if (!target->arch)
        return FAIL(
            error, ERROR_UNSUPPORTED,
            "%s is of an architecture that is not supported: ELF machine %d, %d-bit, %s-endian",
            core->path, file->machine, file->format.word_size * 8,
            file->format.big_endian ? "big" : "little");
    core_notes_init(notes, file, target->arch);
    if (notes->threads->len == 0) {
        g_autofree char *cut = describe_cut(file);
        return FAIL(error, ERROR_BAD_FILE, "%s has the registers of no thread: %s", core->path,
                    cut                   ? cut
                    : notes->faults.count ? notes->faults.messages[0]
                                          : "it has no NT_PRSTATUS note of Linux");
    }
    const struct thread *first = &g_array_index(notes->threads, struct core_thread, 0).thread;
    target->pid = notes->pid ? notes->pid : first->tid;
    g_strlcpy(target->name, notes->name, sizeof target->name);
    target->monitor = monitor_create(first);
    core_map_survey(&core->map, notes);
    return true;
}

struct target *core_target_create(const char *path, bool is_one_off,
                                  const struct target_options *options, struct error *error) {
    static const struct target_operations operations = {
        .check = check,
        .list_threads = list_threads,
        .capture = capture,
        .read = read_memory,
        .pause = stay_still,
        .destroy = destroy,
        .warn = warn,
    };
    struct core *core = g_new0(struct core, 1);
    core->target.operations = &operations;
    core->path = g_strdup(path);
    core->is_one_off = is_one_off;
    core_map_init(&core->map, &core->file, path, options->cache);
    if (target_init(&core->target, &core->map.source, options, error) &&
        core_file_open(&core->file, path, error) && load(core, error))
        return &core->target;
    target_destroy(&core->target);
    return NULL;
}
