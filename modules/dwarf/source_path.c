#include "modules/dwarf/source_path.h"

#include <glib.h>
#include <stdbool.h>
#include <unistd.h>

/* Goes by the text alone: the sources need not be on this machine. */
static char *normalize(const char *path) {
    GString *out = g_string_new(path[0] == '/' ? "/" : "");
    size_t fixed_length = out->len; /* The root, or leading ".." parts. */
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        bool is_parent = length == 2 && path[0] == '.' && path[1] == '.';
        if (is_parent && out->len > fixed_length) {
            const char *slash = memrchr(out->str, '/', out->len - 1);
            g_string_truncate(out, slash ? slash + 1 - out->str : 0);
        } else if (length > 1 || path[0] != '.') {
            g_string_append_len(out, path, (gssize)length + (path[length] == '/'));
            fixed_length = is_parent ? out->len : fixed_length;
        }
    }
    return g_string_free(out, false);
}

char *source_path_tidy(const char *path) {
    char *normal = normalize(path);
    if (path[0] != '/' || !strstr(path, "/../") || access(normal, F_OK) == 0)
        return normal;
    /* A ".." after a link. /bin/clang++ finds /usr/include as /bin/../lib/gcc/../../include. */
    char *real = realpath(path, NULL);
    g_free(real ? normal : NULL);
    return real ? real : normal;
}
