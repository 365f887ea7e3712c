#include "modules/symbols/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>

enum {
    OPTIONS = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP,
    MAX_SHORT_NAME = DEMANGLE_RECURSION_LIMIT / 2, /* What libiberty takes unless told more. */
    MAX_LONG_NAME = 8 << 10,
    MAX_RESULT = 16 << 10,
    BASE_STACK_SIZE = 4 << 20,
};

struct job {
    const char *name;
    int cpp_options;
    GString *text;
    bool is_done;
    jmp_buf stop;
};

/* Nested templates can double a name with every few bytes, and libiberty has no way to stop. */
static void append(const char *part, size_t size, void *context) {
    struct job *job = context;
    size_t room = MAX_RESULT - job->text->len;
    g_string_append_len(job->text, part, (gssize)MIN(size, room));
    if (size > room) {
        g_string_append(job->text, "...");
        job->is_done = true;
        longjmp(job->stop, 1);
    }
}

/* In Rust's older scheme, "$ue9$" is U+00E9. libiberty decodes only ASCII. */
static void decode_escapes(GString *text) {
    for (const char *start = text->str; (start = strstr(start, "$u"));) {
        gssize position = start - text->str;
        char *end;
        uint64_t character = g_ascii_strtoull(start + 2, &end, 16);
        if (*end == '$' && character <= UINT32_MAX && g_unichar_isgraph(character)) {
            g_string_erase(text, position, end + 1 - start);
            g_string_insert_unichar(text, position, character);
        }
        start = text->str + position + 1;
    }
}

/* Rust comes first, because its older names are C++ names too. */
static void *run(void *context) {
    struct job *job = context;
    if (setjmp(job->stop))
        return NULL;
    job->is_done = rust_demangle_callback(job->name, OPTIONS, append, job);
    if (job->is_done) {
        decode_escapes(job->text);
    } else {
        g_string_truncate(job->text, 0);
        job->is_done = cplus_demangle_v3_callback(job->name, job->cpp_options, append, job);
    }
    return NULL;
}

/* libiberty keeps its tables on the stack, and one of them can grow as the square of the length. */
static void run_on_large_stack(struct job *job, size_t length) {
    job->cpp_options |= DMGL_NO_RECURSE_LIMIT;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, BASE_STACK_SIZE + 4 * length * length);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, run, job) == 0)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

char *demangle(const char *name) {
    if (!g_str_has_prefix(name, "_Z") && !g_str_has_prefix(name, "_R"))
        return NULL;
    struct job job = {name, OPTIONS, g_string_new(NULL)};
    size_t length = strlen(name);
    if (length > MAX_SHORT_NAME && length <= MAX_LONG_NAME)
        run_on_large_stack(&job, length);
    else
        run(&job);
    return g_string_free(job.text, !job.is_done);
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
