#include "cli/frame_text.h"

#include "protocol/stack_reader.h"
#include "support/terminal.h"

enum {
    MAX_PERIOD = 64,
    MIN_FOLDED_FRAMES = 4,
    FLUSH_SIZE = 64 << 10,
};

enum column {
    COLUMN_PC,
    COLUMN_MODULE,
    COLUMN_FUNCTION,
    COLUMN_COUNT,
};

static const struct {
    enum style style;
    int max_width; /* A longer cell pushes its own line out, and leaves the others be. */
} columns[] = {{STYLE_FAINT, 18}, {STYLE_PLAIN, 24}, {STYLE_FUNCTION, 48}};

struct frame_text {
    struct cell {
        char *text;
        int width;
    } cells[COLUMN_COUNT];
    struct page ending; /* The place, and any marks. */
    bool is_inline;
    bool follows_gap;
};

/* The `period` frames that start a cycle are shown, and their `repeats` are not. */
struct fold {
    size_t period;
    size_t repeats;
};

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

static const char *text_or(const cJSON *frame, const char *key, const char *otherwise) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(frame, key));
    return text ? text : otherwise;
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

static struct cell cell_of(const char *text) {
    char *safe_text = terminal_text(text);
    return (struct cell){safe_text, width_of(safe_text)};
}

struct frame_text *frame_text_create(const cJSON *frame, bool is_coloured) {
    bool is_signal = json_flag(frame, "signal");
    bool is_inline = json_flag(frame, "inline");
    struct frame_text *text = g_new(struct frame_text, 1);
    *text = (struct frame_text){
        {cell_of(is_inline ? "(inlined)" : text_or(frame, "pc", "")),
         cell_of(text_or(frame, "module", "-")),
         cell_of(text_or(frame, "function", is_signal ? "<signal handler>" : "??"))},
        {g_string_new(NULL), is_coloured},
        is_inline,
        json_flag(frame, "gap")};
    print_place(&text->ending, frame);
    if (is_signal)
        page_print(&text->ending, STYLE_FAINT, "  [signal]");
    const char *method = frame_guess(frame);
    if (method)
        page_print(&text->ending, STYLE_WARNING, "  [guessed: %s]", method);
    return text;
}

void frame_text_destroy(void *frame) {
    struct frame_text *text = frame;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        g_free(text->cells[i].text);
    g_string_free(text->ending.text, true);
    g_free(text);
}

/* The cycle that starts at `frames` and folds the most, at least twice over. */
static struct fold find_fold(const struct frame_text *const *frames, size_t count) {
    struct fold best = {.period = 1};
    size_t best_folded = 0;
    for (size_t period = 1; period <= MAX_PERIOD && period + best_folded < count; period++) {
        if (frames[period] != frames[0] || frames[period - 1]->is_inline ||
            (period % best.period == 0 && period <= best_folded))
            continue;
        size_t end = period;
        while (end < count && frames[end] == frames[end - period])
            end++;
        size_t folded = end - end % period - period;
        if (folded >= MAX(2 * period, MIN_FOLDED_FRAMES) && folded > best_folded) {
            best = (struct fold){period, folded / period};
            best_folded = folded;
        }
    }
    return best;
}

static void pad(struct page *page, int used, int width) {
    size_t start = page->text->len;
    size_t spaces = MAX(width - used, 0) + 2;
    memset(g_string_set_size(page->text, start + spaces)->str + start, ' ', spaces);
}

static void print_frame(struct page *page, const struct frame_text *frame, size_t number,
                        int number_width, const int widths[COLUMN_COUNT]) {
    if (frame->follows_gap) {
        page_print(page, STYLE_WARNING,
                   "  ... the stack is damaged here, and frames may be missing");
        page_end_line(page);
    }
    char label[24];
    int used = g_snprintf(label, sizeof label, "  #%zu", number);
    g_string_append(page->text, label);
    int width = number_width;
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        pad(page, used, width);
        page_append(page, columns[i].style, frame->cells[i].text);
        used = frame->cells[i].width;
        width = widths[i];
    }
    if (frame->ending.text->len > 0)
        pad(page, used, width);
    g_string_append_c(g_string_append(page->text, frame->ending.text->str), '\n');
}

/* `last` is the number of the last frame that was shown. */
static void print_fold(struct page *page, struct fold fold, size_t last) {
    if (fold.period == 1)
        page_print(page, STYLE_FAINT, "  ... #%zu repeats %zu more times", last, fold.repeats);
    else
        page_print(page, STYLE_FAINT, "  ... #%zu-#%zu repeat %zu more times",
                   last + 1 - fold.period, last, fold.repeats);
    page_end_line(page);
}

void page_print_frames(struct page *page, const GPtrArray *list) {
    const struct frame_text *const *frames = (const struct frame_text *const *)list->pdata;
    size_t count = list->len;
    int number_width = g_snprintf(NULL, 0, "  #%zu", MAX(count, 1) - 1);
    int widths[COLUMN_COUNT] = {0};
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < COLUMN_COUNT; j++)
            widths[j] = MAX(widths[j], MIN(frames[i]->cells[j].width, columns[j].max_width));
    }
    for (size_t i = 0; i < count;) {
        /* A cycle starts with a real frame's first inlined call, not among them. */
        bool may_start = i == 0 || !frames[i - 1]->is_inline;
        struct fold fold = may_start ? find_fold(frames + i, count - i) : (struct fold){1, 0};
        for (size_t end = i + fold.period; i < end; i++)
            print_frame(page, frames[i], i, number_width, widths);
        if (fold.repeats > 0)
            print_fold(page, fold, i - 1);
        i += fold.period * fold.repeats;
        if (page->text->len >= FLUSH_SIZE)
            page_flush(page);
    }
}
