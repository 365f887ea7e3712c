#include "support/terminal.h"

#include <glib.h>
#include <stdbool.h>

char *terminal_text(const char *text) {
    size_t plain_size = 0;
    while (g_ascii_isprint(text[plain_size]))
        plain_size++;
    if (!text[plain_size])
        return g_memdup2(text, plain_size + 1);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_sized_new(strlen(valid));
    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        if (g_unichar_isprint(character))
            g_string_append_unichar(out, character);
        else
            g_string_append_printf(out, "\\u%04x", character);
    }
    return g_string_free(out, false);
}
