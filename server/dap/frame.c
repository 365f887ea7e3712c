#include "server/dap/frame.h"

#include "protocol/parameters.h"
#include "protocol/stack_reader.h"

#include <inttypes.h>

void frame_style_init(struct frame_style *style, struct dialect dialect) {
    *style = (struct frame_style){dialect,
                                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
}

void frame_style_deinit(struct frame_style *style) {
    g_hash_table_unref(style->sources);
}

void json_member_module_id(GString *out, const char *key, const char *name, uint64_t load_bias) {
    char bias[JSON_ADDRESS_SIZE];
    json_put_address(bias, load_bias)[-1] = '\0';
    g_autofree char *id = g_strconcat(name, "@", bias + 1, NULL);
    json_member_string(out, key, id);
}

/* A relative path is from a build elsewhere, and a file of that name here may be any other. */
static char *render_source(const char *path, bool uses_uris) {
    if (!g_path_is_absolute(path) || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return NULL;
    g_autofree char *uri = uses_uris ? g_filename_to_uri(path, NULL, NULL) : NULL;
    GString *out = g_string_new(",\"source\":{");
    json_member_string(out, "name", strrchr(path, '/') + 1);
    json_member_string(out, "path", uri ? uri : path);
    return g_string_free(g_string_append_c(out, '}'), false);
}

static const char *find_source(struct frame_style *style, const char *path) {
    void *source = NULL;
    if (path && !g_hash_table_lookup_extended(style->sources, path, NULL, &source)) {
        source = render_source(path, style->dialect.uses_uris);
        g_hash_table_insert(style->sources, g_strdup(path), source);
    }
    return source;
}

/* The name is all that every editor shows, so it carries the marks. */
static void append_name(GString *out, const cJSON *frame, bool has_source) {
    const char *function = json_string(frame, "function");
    const char *module = json_string(frame, "module");
    const char *file = json_string(frame, "file");
    g_autoptr(GString) name = g_string_new(function);
    if (!function && module)
        g_string_printf(name, "%s+%s", module, json_string(frame, "offset"));
    else if (!function)
        g_string_assign(name, json_string(frame, "pc"));
    if (!has_source && file)
        g_string_append_printf(name, " at %s:%" PRId64, file, json_integer(frame, "line"));
    else if (!has_source && function && module)
        g_string_append_printf(name, " in %s", module);
    if (parameter_get(frame, "signal"))
        g_string_append(name, " [signal]");
    if (frame_guess(frame))
        g_string_append_printf(name, " [guessed: %s]", frame_guess(frame));
    if (parameter_get(frame, "gap"))
        g_string_append(name, " [frames may be missing before this one]");
    json_member_string(out, "name", name->str);
}

char *frame_render(const cJSON *frame, struct frame_style *style) {
    int64_t line = json_integer(frame, "line");
    const char *source = line > 0 ? find_source(style, json_string(frame, "file")) : NULL;
    g_autoptr(GString) out = g_string_sized_new(256);
    append_name(out, frame, source);
    if (source) {
        int64_t column = MAX(json_integer(frame, "column"), 1);
        g_string_append(out, source);
        json_member_number(out, "line", line - style->dialect.lines_start_at_0);
        json_member_number(out, "column", column - style->dialect.columns_start_at_0);
    } else {
        g_string_append(out, ",\"line\":0,\"column\":0,\"presentationHint\":\"subtle\"");
    }
    json_member_string(out, "instructionPointerReference", json_string(frame, "pc"));
    if (json_string(frame, "module"))
        json_member_module_id(out, "moduleId", json_string(frame, "module"),
                              address_value(parameter_get(frame, "pc")) -
                                  address_value(parameter_get(frame, "offset")));
    return g_ref_string_new(out->str);
}

char *frame_render_label(const char *text) {
    g_autoptr(GString) out = g_string_new(NULL);
    json_member_string(out, "name", text);
    g_string_append(out, ",\"line\":0,\"column\":0,\"presentationHint\":\"label\"");
    return g_ref_string_new(out->str);
}
