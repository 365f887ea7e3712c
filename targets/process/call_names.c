#include "targets/process/call_names.h"

#include "support/address_table.h"
#include "support/scoped.h"

#include <linux/audit.h>
#include <linux/net.h>
#include <seccomp.h>

enum {
    MAX_NUMBER = 1 << 20,
    MAX_SUBCALL = 32,
};

/* libseccomp searches its whole table each time. */
static const char *look_up(const struct arch *arch, int number) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct address_table names;
    uint32_t token = arch->elf_machine | (arch->format.word_size == 8 ? __AUDIT_ARCH_64BIT : 0) |
                     (arch->format.big_endian ? 0 : __AUDIT_ARCH_LE);
    uint64_t key = (uint64_t)token << 32 | (uint32_t)number;
    SCOPED_LOCK(&lock);
    char *name = address_table_get(&names, key);
    if (!name) {
        name = seccomp_syscall_resolve_num_arch(token, number);
        name = name ? name : g_strdup_printf("syscall_%d", number);
        address_table_put(&names, key, name);
    }
    return name;
}

const char *call_name_of_number(const struct arch *arch, int64_t number) {
    return number < 0 || number >= MAX_NUMBER ? "unknown" : look_up(arch, (int)number);
}

const char *call_name(const struct arch *arch, struct reader *memory, struct system_call *call) {
    const char *name = call_name_of_number(arch, call->number);
    uint64_t subcall = call->arguments[0];
    if (strcmp(name, "socketcall") != 0 || subcall >= MAX_SUBCALL ||
        !reader_word(memory, call->arguments[1], arch->format, &call->arguments[0]))
        return name;
    return look_up(arch, __PNR_socket + SYS_SOCKET - (int)subcall);
}
