#include "targets/core/core_file.h"

#include "support/scoped.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MAX_SEGMENTS = 1 << 22
};

static size_t read_directly(const struct core_file *file, uint64_t file_offset, void *out,
                            size_t size) {
    ssize_t count = TEMP_FAILURE_RETRY(pread(file->descriptor, out, size, (off_t)file_offset));
    return MAX(count, 0);
}

size_t core_file_read(struct core_file *file, uint64_t file_offset, void *out, size_t size) {
    if (size > CORE_BLOCK_SIZE)
        return read_directly(file, file_offset, out, size);
    size_t done = 0;
    while (done < size) {
        size_t skipped = (file_offset + done) % CORE_BLOCK_SIZE;
        uint64_t start = file_offset + done - skipped;
        struct core_block *block = &file->blocks[start / CORE_BLOCK_SIZE % CORE_BLOCKS];
        if (block->size == 0 || block->file_offset != start) {
            block->file_offset = start;
            block->size = read_directly(file, start, block->data, sizeof block->data);
        }
        if (block->size <= skipped)
            break;
        size_t count = MIN(size - done, block->size - skipped);
        memcpy((uint8_t *)out + done, block->data + skipped, count);
        done += count;
    }
    return done;
}

const struct elf_segment *core_file_segment_at(const struct core_file *file,
                                               uint64_t runtime_address) {
    const struct range *range = range_index_find(&file->load, runtime_address, NULL);
    return range ? &g_array_index(file->segments, struct elf_segment, range->value) : NULL;
}

/* How many bytes from an address on lie in one piece in the file, and where. */
static uint64_t locate(const struct core_file *file, uint64_t runtime_address,
                       uint64_t *file_offset) {
    const struct elf_segment *segment = core_file_segment_at(file, runtime_address);
    if (!segment || segment->file_offset > file->identity.size)
        return 0;
    uint64_t size = MIN(segment->file_size, file->identity.size - segment->file_offset);
    uint64_t skipped = runtime_address - segment->elf_address;
    *file_offset = segment->file_offset + skipped;
    return size - MIN(size, skipped);
}

size_t core_file_read_memory(struct core_file *file, uint64_t runtime_address, void *out,
                             size_t size) {
    size_t done = 0;
    while (done < size) {
        uint64_t file_offset = 0;
        uint64_t available = locate(file, runtime_address + done, &file_offset);
        size_t count =
            core_file_read(file, file_offset, (uint8_t *)out + done, MIN(size - done, available));
        if (count == 0)
            break;
        done += count;
    }
    return done;
}

bool core_file_holds(const struct core_file *file, uint64_t runtime_address, uint64_t size) {
    for (uint64_t done = 0, count, ignored; done < size; done += count) {
        count = locate(file, runtime_address + done, &ignored);
        if (count == 0)
            return false;
    }
    return true;
}

static bool read_whole(struct reader *reader, uint64_t address, void *out, size_t size) {
    struct core_file *file = CONTAINER_OF(reader, struct core_file, memory);
    return core_file_read_memory(file, address, out, size) == size;
}

static bool refuse_other_format(const char *path, const uint8_t *start, struct error *error) {
    static const struct {
        const char *magic;
        const char *what;
        const char *command;
    } wrappers[] = {
        {"\x28\xb5\x2f\xfd", "compressed with zstd", "zstd -d` or `coredumpctl dump -o FILE"},
        {"\x04\x22\x4d\x18", "compressed with lz4", "lz4 -d` or `coredumpctl dump -o FILE"},
        {"\3757zXZ", "compressed with xz", "xz -d` or `coredumpctl dump -o FILE"},
        {"\x1f\x8b", "compressed with gzip", "gzip -d"},
        {"ProblemType:", "an Apport report", "apport-unpack"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(wrappers); i++) {
        if (memcmp(start, wrappers[i].magic, strlen(wrappers[i].magic)) == 0)
            return FAIL(error, ERROR_BAD_FILE, "%s is %s; unpack it first, with `%s`", path,
                        wrappers[i].what, wrappers[i].command);
    }
    return FAIL(error, ERROR_BAD_FILE, "%s is not a core file: it is not ELF", path);
}

static size_t segment_header_size(const struct core_file *file) {
    return file->format.word_size == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

static bool read_segment(struct core_file *file, uint64_t file_offset,
                         struct elf_segment *segment) {
    uint8_t data[sizeof(Elf64_Phdr)];
    size_t size = core_file_read(file, file_offset, data, segment_header_size(file));
    struct cursor cursor = cursor_at((struct bytes){data, size}, 0, file->format);
    bool is_wide = file->format.word_size == 8;
    segment->type = cursor_unsigned(&cursor, 4);
    segment->flags = is_wide ? cursor_unsigned(&cursor, 4) : 0;
    segment->file_offset = cursor_word(&cursor);
    segment->elf_address = cursor_word(&cursor);
    cursor_word(&cursor);
    segment->file_size = cursor_word(&cursor);
    segment->memory_size = cursor_word(&cursor);
    segment->flags |= is_wide ? 0 : cursor_unsigned(&cursor, 4);
    return !cursor.failed;
}

/* With PN_XNUM the count is in a section header, which the kernel writes last, so a short core
 * loses it. But the kernel's first segment, the notes, starts where the table ends. */
static uint64_t count_many_segments(struct core_file *file, uint64_t table, uint64_t sections) {
    size_t field =
        file->format.word_size == 8 ? offsetof(Elf64_Shdr, sh_info) : offsetof(Elf32_Shdr, sh_info);
    uint8_t count[4];
    if (core_file_read(file, sections + field, count, sizeof count) == sizeof count)
        return number_decode(count, sizeof count, file->format.big_endian);
    struct elf_segment first;
    return read_segment(file, table, &first)
               ? (first.file_offset - table) / segment_header_size(file)
               : PN_XNUM;
}

static void add_segment(struct core_file *file, struct elf_segment segment) {
    if (segment.type == PT_LOAD) {
        segment.file_size = MIN(segment.file_size, segment.memory_size);
        range_index_add(&file->load, segment.elf_address, segment.elf_address + segment.memory_size,
                        file->segments->len);
    }
    g_array_append_val(file->segments, segment);
    uint64_t kept = file->identity.size - MIN(file->identity.size, segment.file_offset);
    if (segment.file_size <= kept)
        return;
    file->whole_size = MAX(file->whole_size, segment.file_offset + segment.file_size);
    if (segment.type == PT_LOAD)
        file->first_lost = MIN(file->first_lost, segment.elf_address + kept);
}

static bool refuse_stump(const struct core_file *file, const char *path, struct error *error) {
    return FAIL(error, ERROR_BAD_FILE,
                "%s is cut short: its %" PRIu64 " bytes end within its headers", path,
                file->identity.size);
}

static bool read_headers(struct core_file *file, const char *path, struct error *error) {
    uint8_t data[sizeof(Elf64_Ehdr)] = {0};
    size_t size = core_file_read(file, 0, data, sizeof data);
    if (memcmp(data, ELFMAG, SELFMAG) != 0)
        return refuse_other_format(path, data, error);
    file->format =
        (struct data_format){data[EI_CLASS] == ELFCLASS64 ? 8 : 4, data[EI_DATA] == ELFDATA2MSB};
    struct cursor cursor = cursor_at((struct bytes){data, size}, EI_NIDENT, file->format);
    uint64_t type = cursor_unsigned(&cursor, 2);
    file->machine = cursor_unsigned(&cursor, 2);
    cursor_bytes(&cursor, 4 + file->format.word_size); /* e_version, e_entry */
    uint64_t table = cursor_word(&cursor);
    uint64_t sections = cursor_word(&cursor);
    cursor_bytes(&cursor, 4 + 2 + 2); /* e_flags, e_ehsize, e_phentsize */
    uint64_t count = cursor_unsigned(&cursor, 2);
    if (cursor.failed)
        return refuse_stump(file, path, error);
    if (type != ET_CORE)
        return FAIL(error, ERROR_BAD_FILE,
                    "%s is not a core file: it is a program, a library or an object file", path);
    if (count == PN_XNUM)
        count = count_many_segments(file, table, sections);
    if (count > MAX_SEGMENTS)
        return FAIL(error, ERROR_LIMIT, "%s has %" PRIu64 " segments, past the limit of %d", path,
                    count, MAX_SEGMENTS);
    for (size_t i = 0; i < count; i++) {
        struct elf_segment segment;
        if (!read_segment(file, table + i * segment_header_size(file), &segment))
            return refuse_stump(file, path, error);
        if (segment.type == PT_LOAD || segment.type == PT_NOTE)
            add_segment(file, segment);
    }
    range_index_sort(&file->load);
    return true;
}

bool core_file_open(struct core_file *file, const char *path, struct error *error) {
    file->memory.read = read_whole;
    file->segments = g_array_new(false, false, sizeof(struct elf_segment));
    file->first_lost = UINT64_MAX;
    file->descriptor = file_open_regular(FILE_OUR_ROOT, path);
    if (file->descriptor < 0 || !file_identify(file->descriptor, &file->identity))
        return FAIL(error, ERROR_BAD_FILE, "cannot open %s: %s", path,
                    errno == EINVAL ? "not a regular file" : g_strerror(errno));
    file->whole_size = file->identity.size;
    if (file->identity.size == 0)
        return FAIL(error, ERROR_BAD_FILE,
                    "%s is empty; see `ulimit -c`, and whether its disk was full", path);
    return read_headers(file, path, error);
}

void core_file_close(struct core_file *file) {
    if (!file->segments)
        return;
    scoped_close(&file->descriptor);
    g_array_unref(file->segments);
    range_index_deinit(&file->load);
}
