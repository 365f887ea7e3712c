#include "support/mapped_file.h"

#include "support/scoped.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

/* Records are reused but never freed, so that the signal handler can search them with no lock. */
struct mapped_file {
    struct mapped_file *next;
    struct mapped_file *next_unused;
    uint8_t *_Atomic data;
    _Atomic size_t size;
    atomic_bool was_cut;
};

static pthread_mutex_t records_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapped_file *_Atomic records;
static struct mapped_file *unused_records;
static struct sigaction earlier_action;
static size_t page_size;

static void on_bus_error(int signal_number, siginfo_t *information, void *context) {
    (void)context;
    for (struct mapped_file *file = records; file; file = file->next) {
        uint8_t *data = file->data;
        size_t offset = ((uintptr_t)information->si_addr - (uintptr_t)data) & ~(page_size - 1);
        if (!data || offset >= file->size)
            continue;
        file->was_cut = true;
        if (mmap(data + offset, file->size - offset, PROT_READ,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
            return;
    }
    sigaction(signal_number, &earlier_action, NULL);
    raise(signal_number);
}

static struct mapped_file *take_record(void) {
    SCOPED_LOCK(&records_lock);
    if (!records) {
        page_size = (size_t)sysconf(_SC_PAGESIZE);
        struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
        sigaction(SIGBUS, &action, &earlier_action);
    }
    struct mapped_file *file = unused_records;
    if (file) {
        unused_records = file->next_unused;
        return file;
    }
    file = g_new0(struct mapped_file, 1);
    file->next = records;
    records = file;
    return file;
}

struct mapped_file *mapped_file_create(int descriptor, size_t size) {
    uint8_t *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return NULL;
    struct mapped_file *file = take_record();
    file->was_cut = false;
    file->size = size;
    file->data = data;
    return file;
}

void mapped_file_destroy(struct mapped_file *file) {
    munmap(atomic_exchange(&file->data, NULL), file->size);
    SCOPED_LOCK(&records_lock);
    file->next_unused = unused_records;
    unused_records = file;
}

struct bytes mapped_file_bytes(const struct mapped_file *file) {
    return (struct bytes){file->data, file->size};
}

bool mapped_file_was_cut(const struct mapped_file *file) {
    return file->was_cut;
}

bool mapped_file_is_deleted(const struct mapped_file *file) {
    uintptr_t start = (uintptr_t)file->data;
    uintptr_t end = (start + file->size + page_size - 1) & ~(page_size - 1);
    g_autofree char *link =
        g_strdup_printf("/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, start, end);
    g_autofree char *path = g_file_read_link(link, NULL);
    return path && g_str_has_suffix(path, " (deleted)");
}
