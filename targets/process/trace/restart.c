#include "targets/process/trace/restart.h"

#include "support/scoped.h"
#include "targets/process/call_names.h"
#include "targets/process/procfs.h"
#include "targets/process/stack_window.h"
#include "targets/process/trace/stop_effect.h"
#include "unwind/site.h"

#include <errno.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum {
    KERNEL_ERESTARTNOHAND = 514, /* Restart the call, unless a signal handler runs first. */
    SIGHTING_COUNT = 4096,
    CODE_WINDOW_SIZE = 4096,
};

/* The call that a thread was last seen blocked in. A thread may take another's place. */
static struct sighting {
    int tid;
    uint64_t pc;
    uint64_t first_argument;
} sightings[SIGHTING_COUNT];
static pthread_mutex_t sightings_lock = PTHREAD_MUTEX_INITIALIZER;

bool register_set_read(struct register_set *set, int tid) {
    struct iovec vector = {set->words, sizeof set->words};
    bool ok = ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &vector) == 0;
    set->size = vector.iov_len;
    return ok;
}

static void write_regset(int tid, long kind, void *data, size_t size) {
    ptrace(PTRACE_SETREGSET, tid, kind, &(struct iovec){data, size});
}

static void put(struct register_set *set, const struct arch *arch, int slot, uint64_t value) {
    size_t size = arch->format.word_size;
    number_encode(set->words + arch->registers[slot].prstatus_index * size, size,
                  arch->format.big_endian, value);
}

static uint64_t saved_word(const struct register_set *set, const struct arch *arch) {
    size_t size = arch->format.word_size;
    return number_decode(set->words + arch->syscalls.restart.saved_index * size, size,
                         arch->format.big_endian);
}

static void go_on_from(const struct tracee *tracee, struct register_set *set, uint64_t distance,
                       uint64_t result) {
    const struct arch *arch = tracee->arch;
    put(set, arch, arch->pc_slot, tracee->registers.values[arch->pc_slot] - distance);
    put(set, arch, arch->syscalls.result_slot, result);
    write_regset(tracee->tid, NT_PRSTATUS, set->words, set->size);
}

static bool look(int tid, const struct arch *arch, struct sighting *sighting) {
    g_autoptr(GString) text = g_string_new(NULL);
    struct system_call call;
    struct registers registers = {0};
    if (!procfs_read_file(tid, "syscall", text) ||
        !procfs_parse_syscall(text->str, arch, &call, &registers) || call.number < 0)
        return false;
    *sighting = (struct sighting){tid, registers.values[arch->pc_slot], call.arguments[0]};
    return true;
}

void restart_prepare(int tid) {
    const struct arch *host = arch_for_prstatus(sizeof(elf_gregset_t));
    struct sighting sighting;
    if (!host || host->syscalls.restart.kind != RESTART_BY_REWIND || !look(tid, host, &sighting))
        return;
    SCOPED_LOCK(&sightings_lock);
    sightings[tid % SIGHTING_COUNT] = sighting;
}

/* The kernel's copy, from the thread's last system call. */
static bool read_first_argument(const struct tracee *tracee, const struct register_set *set,
                                int number, uint64_t *argument) {
    const struct syscall_restart *restart = &tracee->arch->syscalls.restart;
    if (restart->saved_index) {
        *argument = saved_word(set, tracee->arch);
        return true;
    }
    struct sighting sighting = {0};
    if (restart->number_regset)
        write_regset(tracee->tid, restart->number_regset, &number, sizeof number);
    bool ok = look(tracee->tid, tracee->arch, &sighting);
    if (restart->number_regset)
        write_regset(tracee->tid, restart->number_regset, &(int){-1}, sizeof number);
    *argument = sighting.first_argument;
    return ok;
}

/* A thread that is coming back from a signal handler to a call that failed looks just the same, but
 * its last call was sigreturn, and the argument is whatever the handler left. So that is believed
 * only if the thread has been seen to pass it here, or if nothing else would fit as it does. */
static bool is_credible(const struct tracee *tracee, int number, uint64_t argument) {
    if (g_str_has_prefix(call_name_of_number(tracee->arch, number), "epoll_")) {
        g_autofree char *link =
            g_strdup_printf("/proc/%d/fd/%" G_GUINT64_FORMAT, tracee->tid, argument);
        g_autofree char *file = g_file_read_link(link, NULL);
        return g_strcmp0(file, "anon_inode:[eventpoll]") == 0;
    }
    SCOPED_LOCK(&sightings_lock);
    const struct sighting *seen = &sightings[tracee->tid % SIGHTING_COUNT];
    return seen->tid == tracee->tid && seen->first_argument == argument &&
           seen->pc == tracee->registers.values[tracee->arch->pc_slot];
}

static bool follows_syscall(const struct tracee *tracee, uint64_t distance) {
    const struct arch *arch = tracee->arch;
    uint8_t buffer[CODE_WINDOW_SIZE];
    struct stack_window window;
    stack_window_init(&window, 0, buffer, sizeof buffer);
    window.live_tid = tracee->tid;
    bool mode = tracee->registers.values[arch->mode_slot] & arch->mode_flag;
    uint64_t address = tracee->registers.values[arch->pc_slot] - distance + mode;
    return stray_syscall_ahead(arch, &window.reader, address).number == SYSCALL_IN_REGISTER;
}

static void rewind_call(struct tracee *tracee, struct register_set *set, int number) {
    uint64_t distance = restart_distance(tracee->arch, &tracee->registers);
    uint64_t argument;
    tracee->is_rewound = follows_syscall(tracee, distance) &&
                         read_first_argument(tracee, set, number, &argument) &&
                         is_credible(tracee, number, argument);
    if (tracee->is_rewound)
        go_on_from(tracee, set, distance, argument);
}

void restart_broken_call(struct tracee *tracee, struct register_set *set) {
    const struct arch *arch = tracee->arch;
    const struct syscall_convention *convention = &arch->syscalls;
    const uint64_t *values = tracee->registers.values;
    if (convention->restart.kind == RESTART_UNKNOWN ||
        sign_extend(values[convention->result_slot], arch->format.word_size) != -EINTR)
        return;
    bool rewinds = convention->restart.kind == RESTART_BY_REWIND;
    int number = (int)(rewinds ? values[convention->number_slot] : saved_word(set, arch));
    enum stop_effect effect = stop_effect_on(arch, number, &tracee->registers);
    if (effect == STOP_GOES_UNNOTICED ||
        (effect >= STOP_RESETS_TIMEOUT && !tracee->restarts_timeouts))
        return;
    if (rewinds)
        rewind_call(tracee, set, number);
    else
        go_on_from(tracee, set, 0, (uint64_t)-KERNEL_ERESTARTNOHAND);
}

static bool is_handler_due(int tid, int signal) {
    g_autoptr(GString) status = g_string_new(NULL);
    procfs_read_file(tid, "status", status);
    uint64_t due =
        (procfs_status_mask(status->str, "SigPnd") | procfs_status_mask(status->str, "ShdPnd")) &
        ~procfs_status_mask(status->str, "SigBlk");
    if (signal)
        due |= UINT64_C(1) << (signal - 1);
    return due & procfs_status_mask(status->str, "SigCgt");
}

void restart_review(const struct tracee *tracee, int signal) {
    struct register_set set;
    if (tracee->is_rewound && is_handler_due(tracee->tid, signal) &&
        register_set_read(&set, tracee->tid))
        go_on_from(tracee, &set, 0, (uint64_t)-EINTR);
}
