#include "protocol/stack_json.h"

#include "protocol/wait_json.h"

enum {
    FRAME_HEAD_SIZE = 128, /* Room for all of a frame but its label and registers. */
};

struct writer {
    GString *out;
    const struct arch *arch;
    const struct view *view;
    struct labels *labels;
    bool is_key; /* Leave out what differs between threads that have one stack. */
    uint64_t missing_size;
    size_t seen_count;
    bool follows_gap; /* A gap is passed on from a frame that is left out to the next one shown. */
};

const char *thread_state_name(enum thread_state state) {
    static const char *const names[] = {"running", "sleeping", "uninterruptible", "stopped",
                                        "traced",  "paused",   "exited"};
    return names[state];
}

enum symbol_level view_name_level(const struct view *view) {
    return view->stop_at && view->symbols == SYMBOLS_NONE ? SYMBOLS_NAMES : view->symbols;
}

static void append_registers(GString *out, const struct arch *arch,
                             const struct registers *registers) {
    g_string_append(out, ",\"registers\":{");
    for (int slot = 0; slot < arch->register_count; slot++) {
        uint64_t value;
        if (registers_get(registers, slot, &value))
            json_member_address(out, arch->registers[slot].name, value);
    }
    g_string_append_c(out, '}');
}

/* Renders what a frame and its inlined calls share. The text output relies on this order. */
static size_t put_head(char head[FRAME_HEAD_SIZE], const struct frame *frame, bool is_key) {
    char *next = stpcpy(head, "{\"pc\":");
    next = json_put_address(next, frame->pc);
    next = stpcpy(next, ",\"sp\":");
    next = json_put_address(next, is_key ? 0 : frame->sp);
    next = stpcpy(next, ",\"method\":\"");
    next = stpcpy(next, frame_method_names[frame->method]);
    return stpcpy(next, frame->is_trampoline ? "\",\"signal\":true" : "\"") - head;
}

static void append_frame(struct writer *writer, struct bytes head, const struct label *label,
                         const struct registers *registers) {
    GString *out = writer->out;
    size_t start = out->len;
    bool is_first = writer->seen_count == writer->view->start;
    g_string_set_size(out, start + !is_first + head.size + label->size);
    out->str[start] = ',';
    memcpy(mempcpy(out->str + start + !is_first, head.data, head.size), label->text, label->size);
    if (writer->follows_gap)
        g_string_append(out, ",\"gap\":true");
    if (registers && !writer->is_key)
        append_registers(out, writer->arch, registers);
    g_string_append_c(out, '}');
}

static bool is_stop(const struct writer *writer, const struct frame *frame, size_t index) {
    const char *stop_at = writer->view->stop_at;
    if (!stop_at)
        return false;
    struct label_list names = labels_find(writer->labels, frame, view_name_level(writer->view));
    return function_has_name(names.labels[index].function, stop_at);
}

static enum end_reason append_frames(struct writer *writer, const struct stack *stack) {
    const struct view *view = writer->view;
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        struct label_list list = labels_find(writer->labels, frame, view->symbols);
        char head[FRAME_HEAD_SIZE];
        struct bytes head_bytes = {(uint8_t *)head, put_head(head, frame, writer->is_key)};
        writer->follows_gap |= frame->follows_gap;
        for (size_t j = 0; j < list.count; j++) {
            if (!frame->is_excluded) {
                if (writer->seen_count == view->start + view->count)
                    return END_LIMIT;
                if (writer->seen_count >= view->start)
                    append_frame(writer, head_bytes, &list.labels[j],
                                 stack->registers ? &stack->registers[i] : NULL);
                writer->seen_count++;
                writer->follows_gap = false;
            }
            if (is_stop(writer, frame, j))
                return END_STOP_AT;
        }
    }
    return stack->end;
}

static void append_facts(GString *out, const struct thread *thread) {
    json_member_number(out, "tid", thread->tid);
    json_member_string(out, "name", thread->name);
    json_member_string(out, "state", thread_state_name(thread->state));
    if (thread->signal[0])
        json_member_string(out, "signal", thread->signal);
    if (thread->has_fault_address)
        json_member_address(out, "faultAddress", thread->fault_address);
    json_member_wait(out, thread->wait);
}

static void append_stack(struct writer writer, const struct thread *thread) {
    static const char *const reasons[] = {"outermost", "limit",  "stopAt",      "unreadable",
                                          "cycle",     "noRule", "unavailable", "unflushed"};
    GString *out = writer.out;
    json_append_key(out, "frames");
    g_string_append_c(out, '[');
    enum end_reason reason = append_frames(&writer, &thread->stack);
    g_string_append(out, "],\"end\":{");
    json_member_string(out, "reason", reasons[reason]);
    if (reason == END_UNREADABLE)
        json_member_address(out, "address", thread->stack.unreadable_address);
    if (reason == END_UNREADABLE && writer.missing_size)
        json_member_number(out, "length", (int64_t)writer.missing_size);
    json_member_string(out, "message", thread->message);
    g_string_append_c(out, '}');
}

void json_append_thread(GString *out, const struct thread *thread, const struct arch *arch,
                        const struct view *view, struct labels *labels) {
    g_string_append_c(out, '{');
    append_facts(out, thread);
    if (view)
        append_stack((struct writer){out, arch, view, labels}, thread);
    g_string_append_c(out, '}');
}

void json_members_of_walk(GString *out, const struct stack *stack, uint64_t missing_size,
                          const struct arch *arch, const struct view *view, struct labels *labels) {
    append_stack((struct writer){out, arch, view, labels, .missing_size = missing_size},
                 &(struct thread){.stack = *stack});
}

static void append_group(struct writer writer, const GPtrArray *group) {
    const struct thread *const *threads = (const struct thread *const *)group->pdata;
    GString *out = writer.out;
    g_string_append_c(out, '{');
    append_facts(out, threads[0]);
    g_string_append(out, ",\"tids\":[");
    for (size_t i = 0; i < group->len; i++)
        json_item_number(out, threads[i]->tid);
    for (size_t i = 1; i < group->len; i++) {
        g_string_append(out, i == 1 ? "],\"others\":[" : ",");
        json_append_thread(out, threads[i], NULL, NULL, NULL);
    }
    g_string_append_c(out, ']');
    append_stack(writer, threads[0]);
    g_string_append_c(out, '}');
}

void json_append_groups(GString *out, const GArray *threads, const struct arch *arch,
                        const struct view *view, struct labels *labels) {
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t i = 0; i < threads->len; i++) {
        struct thread *thread = &g_array_index(threads, struct thread, i);
        g_string_append(g_string_assign(key, thread_state_name(thread->state)), thread->signal);
        append_stack((struct writer){key, arch, view, labels, .is_key = true}, thread);
        GPtrArray *group = g_hash_table_lookup(by_key, key->str);
        if (!group) {
            group = g_ptr_array_new();
            g_ptr_array_add(groups, group);
            g_hash_table_insert(by_key, g_strdup(key->str), group);
        }
        g_ptr_array_add(group, thread);
    }
    for (size_t i = 0; i < groups->len; i++) {
        json_begin_item(out);
        append_group((struct writer){out, arch, view, labels}, groups->pdata[i]);
    }
}
