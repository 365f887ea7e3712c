#include "targets/core/core_notes.h"

#include "targets/loader.h"
#include "targets/thread_signal.h"

#include <inttypes.h>

enum {
    MAX_NOTES = 1 << 22,
    MAX_NOTE_SIZE = 256 << 20, /* Of NT_FILE; the others that we read are small. */
    MAX_SMALL_NOTE_SIZE = 64 << 10,
    NOTE_HEADER_SIZE = 12,
    PROCESS_IDS_SIZE = 16, /* pid, ppid, pgrp and sid. */
    COMMAND_SIZE = 16,
    ARGUMENTS_SIZE = 80,
};

struct parser {
    struct core_notes *notes;
    struct core_file *file;
    const struct arch *arch;
    size_t status_count;
    bool has_met_signal;
    size_t note_count;
};

/* Each returns false if the note is damaged. */
typedef bool note_reader(struct parser *parser, struct cursor *note);

/* Three ints, pr_cursig and its padding, two words of signals, the ids, four times of two words
 * each, and the registers. */
static bool read_status(struct parser *parser, struct cursor *note) {
    size_t word_size = note->format.word_size;
    struct core_thread entry = {.thread.state = THREAD_STOPPED};
    cursor_seek(note, 12);
    int number = (int)cursor_unsigned(note, 2);
    cursor_bytes(note, 2 + 2 * word_size);
    entry.thread.tid = (int)cursor_signed(note, 4);
    cursor_bytes(note, PROCESS_IDS_SIZE - 4 + 8 * word_size);
    arch_read_prstatus(parser->arch, cursor_bytes(note, cursor_left(note)), &entry.registers);
    uint64_t value;
    bool is_whole = registers_get(&entry.registers, parser->arch->pc_slot, &value) &&
                    registers_get(&entry.registers, parser->arch->sp_slot, &value);
    /* The kernel and gcore put the signal in every thread's note, but its taker's comes first.
     * qemu puts it in the taker's alone, which can come anywhere. */
    bool is_taker = number != 0 && !parser->has_met_signal;
    parser->has_met_signal |= number != 0;
    parser->status_count++;
    if (is_taker && is_whole) {
        thread_set_signal(&entry.thread, parser->arch, number, 0, 0);
        if (strcmp(entry.thread.signal, "SIGSTOP") == 0) /* It was gcore's own. */
            entry.thread.signal[0] = '\0';
    }
    if (is_whole)
        g_array_insert_val(parser->notes->threads, is_taker ? 0 : parser->notes->threads->len,
                           entry);
    return is_whole;
}

/* It belongs to the thread before it. */
static bool read_signal(struct parser *parser, struct cursor *note) {
    GArray *threads = parser->notes->threads;
    bool is_takers = parser->status_count == 1 && threads->len == 1;
    thread_read_siginfo(is_takers ? &g_array_index(threads, struct core_thread, 0).thread
                                  : &(struct thread){0},
                        parser->arch, note);
    return !note->failed;
}

/* Counted from the end, since the uid and gid before these have 16 bits on some architectures. */
static bool read_process(struct parser *parser, struct cursor *note) {
    cursor_seek(note, cursor_left(note) - (PROCESS_IDS_SIZE + COMMAND_SIZE + ARGUMENTS_SIZE));
    parser->notes->pid = (int)cursor_signed(note, 4);
    cursor_bytes(note, PROCESS_IDS_SIZE - 4);
    struct bytes name = cursor_bytes(note, COMMAND_SIZE);
    if (!note->failed)
        memcpy(parser->notes->name, name.data, name.size);
    return !note->failed;
}

static bool read_auxv(struct parser *parser, struct cursor *note) {
    g_free((void *)parser->notes->auxv.data);
    parser->notes->auxv =
        (struct bytes){g_memdup2(note->bytes.data, note->bytes.size), note->bytes.size};
    return true;
}

/* A count and a page size; a start, an end and a page number for each file; and their paths. */
static bool read_files(struct parser *parser, struct cursor *note) {
    GArray *files = g_array_set_size(parser->notes->files, 0);
    uint64_t count = cursor_word(note);
    uint64_t page_size = cursor_word(note);
    struct cursor paths = *note;
    cursor_bytes(&paths, MIN(count, MAX_NOTE_SIZE) * 3 * note->format.word_size);
    struct region last = {0};
    for (size_t i = 0; i < count && !paths.failed; i++) {
        struct region region = {0};
        region.start = cursor_word(note);
        region.end = cursor_word(note);
        region.file_offset = cursor_word(note) * page_size;
        const char *path = cursor_string(&paths);
        if (region.start < last.end || region.end <= region.start) {
            cursor_fail(&paths);
            break;
        }
        region.is_deleted = g_str_has_suffix(path, DELETED_MARK);
        region.path = g_strndup(path, strlen(path) - region.is_deleted * strlen(DELETED_MARK));
        region.inode = last.inode + (g_strcmp0(last.path, region.path) != 0);
        /* gcore gives no segment, and so no permissions, to what it leaves out. */
        const struct elf_segment *segment = core_file_segment_at(parser->file, region.start);
        region.is_code = !segment || (segment->flags & PF_X);
        g_array_append_val(files, region);
        last = region;
    }
    if (paths.failed)
        g_array_set_size(files, 0);
    return !paths.failed;
}

static const struct note_kind {
    uint32_t type;
    const char *name;
    note_reader *read;
    size_t max_size;
} kinds[] = {
    {NT_PRSTATUS, "NT_PRSTATUS", read_status, MAX_SMALL_NOTE_SIZE},
    {NT_SIGINFO, "NT_SIGINFO", read_signal, MAX_SMALL_NOTE_SIZE},
    {NT_PRPSINFO, "NT_PRPSINFO", read_process, MAX_SMALL_NOTE_SIZE},
    {NT_AUXV, "NT_AUXV", read_auxv, MAX_SMALL_NOTE_SIZE},
    {NT_FILE, "NT_FILE", read_files, MAX_NOTE_SIZE},
};

static void read_note(struct parser *parser, const struct note_kind *kind, uint64_t file_offset,
                      size_t size) {
    size_t wanted = size <= kind->max_size ? size : 0;
    g_autofree uint8_t *data = g_malloc(wanted);
    struct bytes bytes = {data, core_file_read(parser->file, file_offset, data, wanted)};
    struct cursor note = cursor_at(bytes, 0, parser->file->format);
    if (!kind->read(parser, &note))
        faults_add(&parser->notes->faults, "a damaged %s note was left out", kind->name);
}

/* Returns the offset of the next note, or 0 if this one makes no sense or passes `end`. */
static uint64_t step_over_note(struct parser *parser, uint64_t file_offset, uint64_t end) {
    static const char owner[] = "CORE";
    uint8_t data[NOTE_HEADER_SIZE + sizeof owner];
    struct bytes bytes = {data, core_file_read(parser->file, file_offset, data, sizeof data)};
    struct cursor header = cursor_at(bytes, 0, parser->file->format);
    uint64_t name_size = cursor_unsigned(&header, 4);
    uint64_t size = cursor_unsigned(&header, 4);
    uint64_t type = cursor_unsigned(&header, 4);
    uint64_t body = file_offset + NOTE_HEADER_SIZE + name_size + -name_size % 4;
    if (name_size == 0 || body + size > end || ++parser->note_count > MAX_NOTES)
        return 0;
    bool is_ours = strcmp(cursor_string(&header), owner) == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && is_ours; i++) {
        if (kinds[i].type == type)
            read_note(parser, &kinds[i], body, size);
    }
    return body + size + -size % 4;
}

static void read_segment(struct parser *parser, const struct elf_segment *segment) {
    uint64_t file_size = parser->file->identity.size;
    uint64_t offset = MIN(segment->file_offset, file_size);
    uint64_t end = offset + MIN(segment->file_size, file_size - offset);
    for (uint64_t next; offset < end && (next = step_over_note(parser, offset, end));)
        offset = next;
    if (offset - segment->file_offset < segment->file_size)
        faults_add(&parser->notes->faults,
                   "the notes from byte %" PRIu64 " on are %s, so threads may be missing", offset,
                   end - segment->file_offset < segment->file_size ? "cut off" : "damaged");
}

void core_notes_init(struct core_notes *notes, struct core_file *file, const struct arch *arch) {
    *notes = (struct core_notes){.threads = g_array_new(false, false, sizeof(struct core_thread)),
                                 .files = region_list_create()};
    struct parser parser = {notes, file, arch};
    for (size_t i = 0; i < file->segments->len; i++) {
        const struct elf_segment *segment = &g_array_index(file->segments, struct elf_segment, i);
        if (segment->type == PT_NOTE)
            read_segment(&parser, segment);
    }
}

void core_notes_deinit(struct core_notes *notes) {
    g_clear_pointer(&notes->threads, g_array_unref);
    g_clear_pointer(&notes->files, g_array_unref);
    g_free((void *)notes->auxv.data);
    faults_deinit(&notes->faults);
}
