#include "targets/process/trace/exemption.h"

#include "modules/elf/elf_image.h"
#include "support/scoped.h"
#include "targets/process/procfs.h"
#include "targets/process/trace/tracer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum {
    MAX_REMEMBERED = 4096
};

GHashTable *exemption_cache_create(void) {
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
}

static bool has_name(const struct elf_image *image, const char *table, const char *name) {
    const struct elf_section *names = elf_image_section(image, table);
    g_autoptr(GString) whole = g_string_prepend_c(g_string_new(name), '\0');
    return names && names->bytes.size > 0 &&
           memmem(names->bytes.data, names->bytes.size, whole->str, whole->len + 1);
}

static enum exemption read_exemption(int executable) {
    /* A runtime that is linked in, and stripped, still imports the last. */
    static const char *const sanitizer_names[] = {"__asan_init", "__hwasan_init", "__lsan_init",
                                                  "__lsan_is_turned_off"};
    struct error error;
    struct elf_image *image = elf_image_create(executable, &error);
    if (!image)
        return EXEMPT_NOT;
    enum exemption exemption = has_name(image, ".dynstr", "ptrace") ? EXEMPT_DEBUGGER : EXEMPT_NOT;
    for (size_t i = 0; i < G_N_ELEMENTS(sanitizer_names); i++) {
        if (has_name(image, ".dynstr", sanitizer_names[i]))
            exemption = EXEMPT_SANITIZER;
    }
    elf_image_destroy(image);
    return exemption;
}

/* Root's tracees keep their privileges. */
static bool is_privileged(int executable) {
    struct stat status;
    return geteuid() != 0 &&
           ((fstat(executable, &status) == 0 && status.st_mode & (S_ISUID | S_ISGID)) ||
            fgetxattr(executable, "security.capability", NULL, 0) > 0);
}

static bool preloads_sanitizer(int tid) {
    g_autoptr(GString) text = g_string_new(NULL);
    procfs_read_file(tid, "environ", text);
    for (const char *item = text->str; item < text->str + text->len; item += strlen(item) + 1) {
        if (g_str_has_prefix(item, "LD_PRELOAD="))
            return g_regex_match_simple("lib(clang_rt\\.)?(a|hwa|l)san", item, G_REGEX_RAW, 0);
    }
    return false;
}

enum exemption exemption_of(int tid, GHashTable *cache) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    SCOPED_DESCRIPTOR executable = open(path, O_RDONLY | O_CLOEXEC);
    struct file_identity identity;
    if (executable < 0 || !file_identify(executable, &identity))
        return EXEMPT_NOT;
    if (is_privileged(executable))
        return EXEMPT_PRIVILEGED;
    if (preloads_sanitizer(tid))
        return EXEMPT_SANITIZER;
    g_autoptr(GBytes) key = g_bytes_new(&identity, sizeof identity);
    void *exemption;
    if (!g_hash_table_lookup_extended(cache, key, NULL, &exemption)) {
        if (g_hash_table_size(cache) == MAX_REMEMBERED)
            g_hash_table_remove_all(cache);
        exemption = GINT_TO_POINTER(read_exemption(executable));
        g_hash_table_insert(cache, g_steal_pointer(&key), exemption);
    }
    return GPOINTER_TO_INT(exemption);
}

void exemption_repeat_exec(int pid) {
    struct tracee tracee = {pid};
    tracer_read_registers(&tracee);
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    g_autofree char *path = g_file_read_link(link, NULL);
    if (!path || !tracee.arch || !tracee.arch->syscalls.exec_code.size || access(path, X_OK) != 0)
        return;
    struct bytes code = tracee.arch->syscalls.exec_code;
    size_t count = (code.size + strlen(path)) / sizeof(long) + 1;
    g_autofree long *words = g_new0(long, count);
    memcpy(mempcpy(words, code.data, code.size), path, strlen(path) + 1);
    /* The copy is private, and the exec discards it. The end goes first: it may not fit. */
    uint64_t entry = tracee.registers.values[tracee.arch->pc_slot];
    while (count-- > 0 &&
           ptrace(PTRACE_POKETEXT, pid, entry + count * sizeof(long), words[count]) == 0)
        continue;
}
