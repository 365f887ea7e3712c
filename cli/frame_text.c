#include "cli/frame_text.h"

#include "support/terminal.h"

enum {
    MAX_MODULE_WIDTH = 24, /* A longer name pushes its own line out, and leaves the others be. */
    MAX_FUNCTION_WIDTH = 48,
    MAX_PERIOD = 64,
    MIN_FOLDED_FRAMES = 4,
};

struct line {
    const cJSON *frame;
    const char *pc;
    uint64_t address;
    bool is_inline;
    char *module; /* Set for lines that are shown. */
    char *function;
    size_t folded_count; /* Frames after this line that are not shown. */
    size_t period;
};

struct widths {
    int number;
    int pc;
    int module;
    int function;
};

static void append_styled(struct page *page, enum style style, const char *safe_text) {
    static const char *const codes[] = {NULL,       "\033[1m", "\033[33m",
                                        "\033[32m", "\033[2m", "\033[31m"};
    bool is_styled = page->is_coloured && style != STYLE_PLAIN;
    if (is_styled)
        g_string_append(page->text, codes[style]);
    g_string_append(page->text, safe_text);
    if (is_styled)
        g_string_append(page->text, "\033[0m");
}

void page_print(struct page *page, enum style style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe_text = terminal_text(text);
    append_styled(page, style, safe_text);
}

static int width_of(const char *text) {
    int width = 0;
    while (g_ascii_isprint(text[width]))
        width++;
    for (text += width; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
    }
    return width;
}

static void print_cell(struct page *page, enum style style, const char *safe_text, int width) {
    append_styled(page, style, safe_text);
    size_t start = page->text->len;
    size_t spaces = MAX(width - width_of(safe_text), 0) + 2;
    memset(g_string_set_size(page->text, start + spaces)->str + start, ' ', spaces);
}

static bool has_flag(const cJSON *frame, const char *key) {
    return cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(frame, key));
}

static const char *text_or(const cJSON *frame, const char *key, const char *otherwise) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(frame, key));
    return text ? text : otherwise;
}

static bool are_alike(const struct line *a, const struct line *b) {
    return a->address == b->address && a->is_inline == b->is_inline;
}

/* Finds the cycle that starts at `lines` and folds the most, at least twice over. Returns its
 * length, or 1 if there is none. */
static size_t fold(struct line *lines, size_t count) {
    size_t best_period = 1;
    size_t best_folded = 0;
    for (size_t period = 1; period <= MAX_PERIOD && period + best_folded < count; period++) {
        if (lines[period - 1].is_inline ||
            (best_folded && period % best_period == 0 && period <= best_folded))
            continue;
        size_t end = period;
        while (end < count && are_alike(&lines[end], &lines[end - period]) &&
               !has_flag(lines[end].frame, "gap"))
            end++;
        size_t folded = end - end % period - period;
        if (folded >= MAX(2 * period, MIN_FOLDED_FRAMES) && folded > best_folded) {
            best_period = period;
            best_folded = folded;
        }
    }
    lines[best_period - 1].period = best_period;
    lines[best_period - 1].folded_count = best_folded;
    return best_period;
}

static void prepare(struct line *line, struct widths *widths) {
    const char *unnamed = has_flag(line->frame, "signal") ? "<signal handler>" : "??";
    line->module = terminal_text(text_or(line->frame, "module", "-"));
    line->function = terminal_text(text_or(line->frame, "function", unnamed));
    widths->pc = MAX(widths->pc, (int)strlen(line->pc));
    int module_width = width_of(line->module);
    int function_width = width_of(line->function);
    widths->module = MAX(widths->module, MIN(module_width, MAX_MODULE_WIDTH));
    widths->function = MAX(widths->function, MIN(function_width, MAX_FUNCTION_WIDTH));
}

static void print_place(struct page *page, const cJSON *frame) {
    const char *file = text_or(frame, "file", NULL);
    const char *offset = text_or(frame, "offset", NULL);
    int64_t number = json_integer(frame, "line");
    if (file && number)
        page_print(page, STYLE_SOURCE, "%s:%" G_GINT64_FORMAT, file, number);
    else if (file)
        page_print(page, STYLE_SOURCE, "%s", file);
    else if (offset)
        page_print(page, STYLE_FAINT, "+%s", offset);
}

static void print_line(struct page *page, const struct line *line, size_t number,
                       struct widths widths) {
    static const char *const guesses[] = {"analysis", "frameChain", "scan", NULL};
    if (has_flag(line->frame, "gap")) {
        page_print(page, STYLE_WARNING,
                   "  ... the stack is damaged here, and frames may be missing");
        g_string_append_c(page->text, '\n');
    }
    char label[24];
    g_snprintf(label, sizeof label, "  #%zu", number);
    print_cell(page, STYLE_PLAIN, label, widths.number);
    g_autofree char *pc = terminal_text(line->is_inline ? "(inlined)" : line->pc);
    print_cell(page, STYLE_FAINT, pc, MAX(widths.pc, (int)strlen("(inlined)")));
    print_cell(page, STYLE_PLAIN, line->module, widths.module);
    print_cell(page, STYLE_FUNCTION, line->function, widths.function);
    print_place(page, line->frame);
    const char *method = text_or(line->frame, "method", "");
    if (has_flag(line->frame, "signal"))
        page_print(page, STYLE_FAINT, "  [signal]");
    if (g_strv_contains(guesses, method))
        page_print(page, STYLE_WARNING, "  [guessed: %s]", method);
    while (page->text->str[page->text->len - 1] == ' ')
        g_string_truncate(page->text, page->text->len - 1);
    g_string_append_c(page->text, '\n');
    if (line->folded_count == 0)
        return;
    size_t times = line->folded_count / line->period;
    if (line->period == 1)
        page_print(page, STYLE_FAINT, "  ... #%zu repeats %zu more times", number, times);
    else
        page_print(page, STYLE_FAINT, "  ... #%zu-#%zu repeat %zu more times",
                   number + 1 - line->period, number, times);
    g_string_append_c(page->text, '\n');
}

void page_print_frames(struct page *page, const cJSON *frames) {
    g_autofree struct line *lines = g_new0(struct line, cJSON_GetArraySize(frames));
    size_t count = 0;
    const cJSON *frame;
    cJSON_ArrayForEach (frame, frames) {
        const char *pc = text_or(frame, "pc", "");
        lines[count++] =
            (struct line){frame, pc, strtoull(pc, NULL, 16), has_flag(frame, "inline")};
    }

    struct widths widths = {.number = g_snprintf(NULL, 0, "  #%zu", MAX(count, 1) - 1)};
    for (size_t i = 0; i < count; i += lines[i - 1].folded_count) {
        /* A cycle starts with a real frame's first inlined call, not among them. */
        bool may_start = i == 0 || !lines[i - 1].is_inline;
        for (size_t end = i + (may_start ? fold(lines + i, count - i) : 1); i < end; i++)
            prepare(&lines[i], &widths);
    }
    for (size_t i = 0; i < count; i += 1 + lines[i].folded_count) {
        print_line(page, &lines[i], i, widths);
        g_free(lines[i].module);
        g_free(lines[i].function);
    }
}
