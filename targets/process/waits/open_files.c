#include "targets/process/waits/open_files.h"

#include "support/file.h"

#include <arpa/inet.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SOCKET_PREFIX "socket:["

enum {
    MAX_REMEMBERED = 1 << 15,
    DESCRIPTOR_BITS = 20,
    /* The columns of /proc/net/tcp and its like, */
    INET_LOCAL = 1,
    INET_PEER = 2,
    INET_STATE = 3,
    INET_INODE = 9,
    /* and of /proc/net/unix. */
    UNIX_FLAGS = 3,
    UNIX_STATE = 5,
    UNIX_INODE = 6,
    UNIX_PATH = 7,
    UNIX_CONNECTED = 3,
};

struct protocol {
    const char *kernel_name;
    const char *name;
    const char *list;
};

static const struct protocol protocols[] = {
    {"TCP", "tcp", "tcp"},    {"TCPv6", "tcp", "tcp6"}, {"UDP", "udp", "udp"},
    {"UDPv6", "udp", "udp6"}, {"UNIX", "unix", "unix"}, {"UNIX-STREAM", "unix", "unix"},
};

static void forget_sleeps(struct open_files *files) {
    address_table_deinit(&files->by_sleep);
    arena_deinit(&files->arena);
}

void open_files_deinit(struct open_files *files) {
    forget_sleeps(files);
    open_files_finish_request(files);
    g_clear_pointer(&files->settled, g_hash_table_unref);
}

void open_files_finish_request(struct open_files *files) {
    g_clear_pointer(&files->lists, g_hash_table_unref);
    if (files->by_sleep.count > MAX_REMEMBERED)
        forget_sleeps(files);
    if (files->settled && g_hash_table_size(files->settled) > MAX_REMEMBERED)
        g_hash_table_remove_all(files->settled);
}

/* The rest of the line, from that column on. */
static const char *column(const char *line, int index) {
    for (line += strspn(line, " "); index > 0; index--) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return line;
}

static bool is_unix(const struct protocol *protocol) {
    return strcmp(protocol->name, "unix") == 0;
}

static void *inode_key(const char *digits) {
    return GSIZE_TO_POINTER(strtoul(digits, NULL, 10));
}

static GHashTable *read_list(int process, int tid, const struct protocol *protocol) {
    GHashTable *list = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree char *path = g_strdup_printf("task/%d/net/%s", tid, protocol->list);
    g_autoptr(GString) text = g_string_new(NULL);
    if (!file_read_at(process, path, text))
        return list;
    int index = is_unix(protocol) ? UNIX_INODE : INET_INODE;
    for (char *rest = text->str, *line; (line = strsep(&rest, "\n"));)
        g_hash_table_insert(list, inode_key(column(line, index)), g_strdup(line));
    return list;
}

/* "0100007F:1F90". The kernel prints each 32 bits of the address as a number of its own. */
static char *inet_address(const char *text) {
    uint32_t words[4] = {0};
    size_t count = MIN(strcspn(text, ":") / 8, G_N_ELEMENTS(words));
    for (size_t i = 0; i < count; i++) {
        char digits[9];
        g_strlcpy(digits, text + 8 * i, sizeof digits);
        words[i] = strtoul(digits, NULL, 16);
    }
    unsigned long port = count ? strtoul(text + 8 * count + 1, NULL, 16) : 0;
    char host[INET6_ADDRSTRLEN];
    if (port == 0 || !inet_ntop(count == 1 ? AF_INET : AF_INET6, words, host, sizeof host))
        return NULL;
    return g_strdup_printf(count == 1 ? "%s:%lu" : "[%s]:%lu", host, port);
}

/* True if the addresses can no longer change. */
static bool read_addresses(struct open_file *file, const char *line) {
    if (strcmp(file->protocol, "unix") == 0) {
        const char *path = column(line, UNIX_PATH);
        file->local = *path ? g_strdup(path) : NULL;
        return strtol(column(line, UNIX_STATE), NULL, 16) == UNIX_CONNECTED ||
               strtol(column(line, UNIX_FLAGS), NULL, 16) != 0; /* It listens. */
    }
    file->local = inet_address(column(line, INET_LOCAL));
    file->peer = inet_address(column(line, INET_PEER));
    long state = strtol(column(line, INET_STATE), NULL, 16);
    return strcmp(file->protocol, "tcp") == 0 && state != TCP_SYN_SENT && state != TCP_CLOSE;
}

static const char *find_line(struct open_files *files, int process, int tid,
                             const struct protocol *protocol, void *inode) {
    if (!files->lists)
        files->lists = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                             (GDestroyNotify)g_hash_table_unref);
    GHashTable *list = g_hash_table_lookup(files->lists, protocol->list);
    if (!list) {
        list = read_list(process, tid, protocol);
        g_hash_table_insert(files->lists, (char *)protocol->list, list);
    }
    return g_hash_table_lookup(list, inode);
}

static void describe_socket(struct open_files *files, int process, int tid,
                            struct open_file *file) {
    if (!files->settled)
        files->settled = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    void *inode = inode_key(file->path + strlen(SOCKET_PREFIX));
    const char *settled = g_hash_table_lookup(files->settled, inode);
    if (settled) {
        file->protocol = g_strndup(settled, strcspn(settled, " "));
        read_addresses(file, column(settled, 1));
        return;
    }
    char path[80];
    snprintf(path, sizeof path, "/proc/self/fd/%d/task/%d/fd/%d", process, tid, file->descriptor);
    char name[32] = "";
    if (getxattr(path, "system.sockprotoname", name, sizeof name - 1) <= 0)
        return;
    const struct protocol *protocol = protocols;
    while (strcmp(protocol->kernel_name, name) != 0) {
        if (++protocol == protocols + G_N_ELEMENTS(protocols)) {
            file->protocol = g_ascii_strdown(name, -1);
            return;
        }
    }
    file->protocol = g_strdup(protocol->name);
    const char *line = find_line(files, process, tid, protocol, inode);
    if (line && read_addresses(file, line))
        g_hash_table_insert(files->settled, inode, g_strjoin(" ", protocol->name, line, NULL));
}

static struct open_file read_file(struct open_files *files, int process, int tid, int descriptor) {
    char link[48];
    snprintf(link, sizeof link, "task/%d/fd/%d", tid, descriptor);
    char path[PATH_MAX + sizeof " (deleted)"];
    ssize_t length = readlinkat(process, link, path, sizeof path);
    struct open_file file = {descriptor, length > 0 ? g_strndup(path, length) : NULL};
    if (file.path && g_str_has_prefix(file.path, SOCKET_PREFIX))
        describe_socket(files, process, tid, &file);
    return file;
}

struct open_file open_files_find(struct open_files *files, int process, int tid, int descriptor,
                                 uint64_t sleep_id) {
    uint64_t key = sleep_id << DESCRIPTOR_BITS ^ descriptor;
    bool has_key = descriptor >> DESCRIPTOR_BITS == 0;
    const struct open_file *known = has_key ? address_table_get(&files->by_sleep, key) : NULL;
    if (known)
        return (struct open_file){descriptor, g_strdup(known->path), g_strdup(known->protocol),
                                  g_strdup(known->local), g_strdup(known->peer)};
    struct open_file file = read_file(files, process, tid, descriptor);
    /* Another thread can connect a UDP socket anew. */
    if (has_key && file.path && file.path[0] != '/' && g_strcmp0(file.protocol, "udp") != 0) {
        struct arena *arena = &files->arena;
        struct open_file copy = {descriptor, arena_string(arena, file.path),
                                 arena_string(arena, file.protocol),
                                 arena_string(arena, file.local), arena_string(arena, file.peer)};
        address_table_put(&files->by_sleep, key, arena_copy(arena, &copy, sizeof copy));
    }
    return file;
}
