#include "modules/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>

char *demangle(const char *name) {
    if (!g_str_has_prefix(name, "_Z") && !g_str_has_prefix(name, "_R"))
        return NULL;
    return cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
}

bool may_be_ada(const char *name) {
    return g_str_has_prefix(name, "_ada_") || (g_ascii_islower(name[0]) && strstr(name, "__"));
}

char *demangle_ada(const char *name) {
    char *result = ada_demangle(name, 0);
    if (result && result[0] == '<')
        g_clear_pointer(&result, g_free);
    return result;
}

/* Cuts one suffix off `name`, if it has one. */
static bool cut_suffix(char *name) {
    static const struct {
        const char *word;
        bool needs_number; /* Without it, this is more likely a Go function's own name. */
    } suffixes[] = {
        {".cold", false},  {".localalias", false}, {".abi0", false},    {".part", true},
        {".isra", true},   {".constprop", true},   {".lto_priv", true}, {".llvm", true},
        {".__uniq", true}, {".specialized", true},
    };
    char *end = name + strlen(name);
    char *dot = strrchr(name, '.');
    bool has_number = dot && dot[1] && dot + 1 + strspn(dot + 1, "0123456789") == end;
    if (has_number)
        end = dot;
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        size_t length = strlen(suffixes[i].word);
        if ((size_t)(end - name) > length && memcmp(end - length, suffixes[i].word, length) == 0 &&
            (has_number || !suffixes[i].needs_number)) {
            *(end - length) = '\0';
            return true;
        }
    }
    return false;
}

char *symbol_base_name(const char *name) {
    char *base = g_strndup(name, strcspn(name, "@"));
    while (cut_suffix(base))
        continue;
    return base;
}
