#include "cli/page.h"

#include "support/terminal.h"

#include <unistd.h>

bool wants_colour(int descriptor) {
    const char *no_colour = g_getenv("NO_COLOR");
    return isatty(descriptor) && !(no_colour && *no_colour) &&
           g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

void page_append(struct page *page, enum style style, const char *safe_text) {
    static const char *const codes[] = {NULL,       "\033[1m", "\033[33m",
                                        "\033[32m", "\033[2m", "\033[31m"};
    bool is_styled = page->is_coloured && style != STYLE_PLAIN;
    if (is_styled)
        g_string_append(page->text, codes[style]);
    g_string_append(page->text, safe_text);
    if (is_styled)
        g_string_append(page->text, "\033[0m");
}

void page_end_line(struct page *page) {
    g_string_append_c(page->text, '\n');
}

void page_flush(struct page *page) {
    fwrite(page->text->str, 1, page->text->len, page->out);
    g_string_truncate(page->text, 0);
}

void page_print(struct page *page, enum style style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe_text = terminal_text(text);
    page_append(page, style, safe_text);
}
