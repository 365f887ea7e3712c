#include "targets/process/process_map.h"

#include "support/scoped.h"
#include "targets/maps_text.h"
#include "targets/process/procfs.h"
#include "targets/process/stack_window.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    MAX_TRIES = 100,
    RETRY_DELAY_US = 200,
};

static struct process_map *map_of(struct map_source *source) {
    return CONTAINER_OF(source, struct process_map, source);
}

static bool try_thread(struct process_map *map, int tid) {
    int thread = tid == map->tid ? map->thread : procfs_open(tid);
    struct task_stat stat;
    bool is_live = procfs_read_stat(map->process, tid, &stat) && stat.state != THREAD_EXITED;
    if (is_live)
        map->state = stat.state;
    if (thread == map->thread)
        return is_live && thread >= 0;
    scoped_close(is_live ? &map->thread : &thread);
    if (is_live) {
        map->thread = thread;
        map->tid = tid;
    }
    return is_live;
}

static bool try_threads(struct process_map *map) {
    if (try_thread(map, map->target->pid) || try_thread(map, map->tid))
        return true;
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    procfs_list_threads(map->process, tids);
    for (size_t i = 0; i < tids->len; i++) {
        if (try_thread(map, g_array_index(tids, int, i)))
            return true;
    }
    return false;
}

/* A thread that execs waits for the others to die and then takes over the leader's id, so for a
 * moment a live process can seem to have no live thread. */
bool process_map_choose_thread(struct process_map *map) {
    for (int tries = 0; !try_threads(map); tries++) {
        if (tries == MAX_TRIES || procfs_has_exited(map->process))
            return false;
        g_usleep(RETRY_DELAY_US);
    }
    return true;
}

static bool is_shared_with_us(const struct process_map *map, const char *name, const char *ours) {
    struct stat their_status;
    struct stat our_status;
    return fstatat(map->thread, name, &their_status, 0) == 0 && stat(ours, &our_status) == 0 &&
           their_status.st_dev == our_status.st_dev && their_status.st_ino == our_status.st_ino;
}

static void forget_root(struct process_map *map) {
    struct file_search *search = &map->source.search;
    scoped_close(&search->target_root);
    search->target_root = FILE_OUR_ROOT;
    g_clear_pointer(&map->root_prefix, g_free);
    search->root_prefix = NULL;
}

static void find_root(struct process_map *map) {
    forget_root(map);
    if (is_shared_with_us(map, "root", "/") &&
        is_shared_with_us(map, "ns/mnt", "/proc/self/ns/mnt"))
        return;
    struct file_search *search = &map->source.search;
    search->target_root = openat(map->thread, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    char prefix[PATH_MAX];
    ssize_t length = readlinkat(map->thread, "root", prefix, sizeof prefix);
    if (length > 1)
        search->root_prefix = map->root_prefix = g_strndup(prefix, length);
}

static void find_arch(struct process_map *map) {
    SCOPED_DESCRIPTOR file = openat(map->thread, "exe", O_RDONLY | O_CLOEXEC);
    uint8_t header[offsetof(Elf64_Ehdr, e_machine) + sizeof(Elf64_Half)];
    if (file < 0 || read(file, header, sizeof header) != sizeof header)
        return;
    struct data_format format = {header[EI_CLASS] == ELFCLASS64 ? 8 : 4,
                                 header[EI_DATA] == ELFDATA2MSB};
    struct cursor machine =
        cursor_at((struct bytes){header, sizeof header}, offsetof(Elf64_Ehdr, e_machine), format);
    map->target->arch = arch_for_elf(cursor_unsigned(&machine, sizeof(Elf64_Half)), format);
}

/* The kernel's mark for a deleted file can also be the end of a real file's name. */
static void correct_deleted_mark(const struct process_map *map, struct region *region) {
    g_autofree char *path = g_strconcat("root", region->path, " (deleted)", NULL);
    struct stat status;
    if (fstatat(map->thread, path, &status, 0) != 0 || status.st_ino != region->inode)
        return;
    g_free(region->path);
    region->path = g_strdup(path + strlen("root"));
    region->is_deleted = false;
}

/* The program stays, and so do the loader and the C library, which do the unloading. */
static bool may_be_unloaded(const struct region *region, uint64_t program_inode) {
    return region->is_code && region->inode != 0 && region->inode != program_inode &&
           !strstr(region->path, "/libc.so.") && !strstr(region->path, "/ld-linux") &&
           !strstr(region->path, "/ld-musl-");
}

static bool list_regions(struct map_source *source, GArray *regions) {
    struct process_map *map = map_of(source);
    g_autoptr(GString) text = g_string_new(NULL);
    if (!process_map_choose_thread(map) || !file_read_at(map->thread, "maps", text) ||
        text->len == 0)
        return false;
    find_root(map);
    find_arch(map);
    maps_text_parse(text->str, regions);
    struct stat program = {0};
    fstatat(map->thread, "exe", &program, 0);
    for (size_t i = 0; i < regions->len; i++) {
        struct region *region = &g_array_index(regions, struct region, i);
        if (region->is_deleted)
            correct_deleted_mark(map, region);
        region->may_be_unloaded = may_be_unloaded(region, program.st_ino);
    }
    return true;
}

/* Whether a link of /proc's leads to a file of the region's name. */
static bool links_to(int directory, const char *link, const struct region *region) {
    char path[PATH_MAX + 16];
    ssize_t length = readlinkat(directory, link, path, sizeof path - 1);
    path[MAX(length, 0)] = '\0';
    return g_str_has_prefix(path, region->path) &&
           strcmp(path + strlen(region->path), region->is_deleted ? " (deleted)" : "") == 0;
}

static bool still_has(struct map_source *source, const struct region *region) {
    if (region->inode == 0)
        return strcmp(region->path, "[vdso]") == 0;
    char link[64];
    snprintf(link, sizeof link, "map_files/%" PRIx64 "-%" PRIx64, region->start, region->end);
    return links_to(map_of(source)->thread, link, region);
}

/* Another library may have taken the region's place since it was listed. On overlayfs the inode
 * numbers of one file can differ, so the name must differ too. */
static bool is_another_file(int file, const struct region *region) {
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_ino == region->inode)
        return false;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file);
    return !links_to(AT_FDCWD, link, region);
}

/* map_files takes a capability to open. exe does not, and outlives its path just as well. */
static int open_region(struct map_source *source, const struct region *region) {
    struct process_map *map = map_of(source);
    char path[96];
    snprintf(path, sizeof path, "/proc/self/fd/%d/map_files/%" PRIx64 "-%" PRIx64, map->thread,
             region->start, region->end);
    int file = file_open_regular(FILE_OUR_ROOT, path);
    if (file >= 0 && is_another_file(file, region)) {
        close(file);
        return -1;
    }
    struct stat status;
    if (file >= 0 || fstatat(map->thread, "exe", &status, 0) != 0 || status.st_ino != region->inode)
        return file;
    return openat(map->thread, "exe", O_RDONLY | O_CLOEXEC);
}

static bool predates_process(const struct process_map *map, const struct stat *file) {
    struct timespec since_boot;
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    time_t age = since_boot.tv_sec - (time_t)(map->start_ticks / sysconf(_SC_CLK_TCK));
    return file->st_mtime < time(NULL) - age - 1;
}

/* /tmp is open to all, and keeps the files of earlier processes that had this pid. */
static int open_perf_map(struct map_source *source) {
    struct process_map *map = map_of(source);
    g_autoptr(GString) status = g_string_new(NULL);
    if (!file_read_at(map->thread, "status", status))
        return -1;
    char path[48];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", procfs_status_own_pid(status->str));
    int file = file_open_regular(source->search.target_root, path);
    struct stat about;
    uid_t owner = procfs_status_number(status->str, "Uid");
    if (file >= 0 && fstat(file, &about) == 0 && (about.st_uid == owner || about.st_uid == 0) &&
        !predates_process(map, &about))
        return file;
    scoped_close(&file);
    return -1;
}

static bool read_memory(struct reader *reader, uint64_t address, void *out, size_t size) {
    const struct process_map *map = CONTAINER_OF(reader, struct process_map, memory);
    return process_memory_read(map->tid, address, out, size) == size;
}

void process_map_init(struct process_map *map, struct target *target, int process) {
    *map = (struct process_map){
        .source = {list_regions, still_has, open_region, open_perf_map, .memory = &map->memory},
        .memory = {read_memory},
        .target = target,
        .process = process,
        .thread = -1,
    };
}

void process_map_deinit(struct process_map *map) {
    forget_root(map);
    scoped_close(&map->thread);
}
