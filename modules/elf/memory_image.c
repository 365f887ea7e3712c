#include "modules/elf/memory_image.h"

#include "modules/elf/elf_symbol.h"

enum {
    HEADERS_SIZE = 4096
};

uint64_t memory_image_size(const struct elf_image *headers) {
    uint64_t size = 0;
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct elf_segment *segment = &headers->segments[i];
        if (segment->type != PT_LOAD && !memory_image_needs(headers, segment))
            continue;
        if (segment->file_offset > MAX_MEMORY_IMAGE_SIZE ||
            segment->file_size > MAX_MEMORY_IMAGE_SIZE)
            return UINT64_MAX;
        size = MAX(size, segment->file_offset + segment->file_size);
    }
    return size;
}

/* Read-only segments and the dynamic section say all that we need, and hold no live data. Nor
 * does the part that is made read-only after relocation, where function descriptors are. */
bool memory_image_needs(const struct elf_image *headers, const struct elf_segment *segment) {
    bool is_data = (segment->flags & (PF_W | PF_X)) == PF_W;
    return segment->type == PT_DYNAMIC || (segment->type == PT_LOAD && !is_data) ||
           (segment->type == PT_GNU_RELRO && elf_may_have_descriptors(headers));
}

static void copy_segments(const struct elf_image *headers, struct reader *memory,
                          uint64_t load_bias, uint8_t *out) {
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct elf_segment *segment = &headers->segments[i];
        if (memory_image_needs(headers, segment))
            memory->read(memory, load_bias + segment->elf_address, out + segment->file_offset,
                         segment->file_size);
    }
}

/* glibc adds the load bias to these entries in place; musl leaves them. */
static void undo_relocation(const struct elf_image *headers, uint64_t load_bias, uint8_t *out) {
    static const uint64_t address_tags[] = {DT_PLTGOT, DT_HASH, DT_STRTAB, DT_SYMTAB,
                                            DT_RELA,   DT_REL,  DT_JMPREL, DT_GNU_HASH};
    const struct elf_segment *dynamic = elf_image_segment_of_type(headers, PT_DYNAMIC);
    if (!dynamic)
        return;
    struct data_format format = headers->format;
    uint8_t *entries = out + dynamic->file_offset;
    struct cursor cursor = cursor_at((struct bytes){entries, dynamic->file_size}, 0, format);
    for (uint64_t tag; (tag = cursor_word(&cursor)) != DT_NULL;) {
        uint8_t *field = entries + cursor.position;
        uint64_t elf_address = cursor_word(&cursor) - load_bias;
        for (size_t i = 0; i < G_N_ELEMENTS(address_tags) && !cursor.failed; i++) {
            if (tag == address_tags[i] && elf_image_segment_at(headers, elf_address))
                number_encode(field, format.word_size, format.big_endian, elf_address);
        }
    }
}

static void undo_code_pointers(const struct elf_image *headers, uint64_t load_bias, uint8_t *out) {
    const struct elf_segment *constants = elf_image_segment_of_type(headers, PT_GNU_RELRO);
    if (!constants || !memory_image_needs(headers, constants))
        return;
    struct data_format format = headers->format;
    uint8_t *words = out + constants->file_offset;
    struct cursor cursor = cursor_at((struct bytes){words, constants->file_size}, 0, format);
    while (cursor_left(&cursor) >= format.word_size) {
        uint8_t *field = words + cursor.position;
        uint64_t elf_address = cursor_word(&cursor) - load_bias;
        const struct elf_segment *segment = elf_image_segment_at(headers, elf_address);
        if (segment && (segment->flags & PF_X))
            number_encode(field, format.word_size, format.big_endian, elf_address);
    }
}

/* The header still points at section headers that were never loaded. */
static void forget_sections(uint8_t *header, struct data_format format) {
    bool wide = format.word_size == 8;
    memset(header + (wide ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff)), 0,
           format.word_size);
    memset(header + (wide ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum)), 0,
           2 * sizeof(Elf64_Half));
}

static struct elf_image *read_image(struct reader *memory, uint64_t runtime_address, size_t size,
                                    struct error *error) {
    uint8_t *data = g_malloc(size);
    bool readable = memory->read(memory, runtime_address, data, size);
    return elf_image_create_from_bytes(data, readable ? size : 0, error);
}

static struct elf_image *rebuild(const struct elf_image *headers, struct reader *memory,
                                 uint64_t runtime_address, uint64_t size, struct error *error) {
    uint64_t load_bias = elf_image_load_bias(headers, runtime_address);
    uint8_t *data = g_malloc0(size);
    copy_segments(headers, memory, load_bias, data);
    undo_relocation(headers, load_bias, data);
    undo_code_pointers(headers, load_bias, data);
    forget_sections(data, headers->format);
    return elf_image_create_from_bytes(data, size, error);
}

struct elf_image *memory_image_create(struct reader *memory, uint64_t runtime_address,
                                      uint64_t mapped_size, struct error *error) {
    struct elf_image *headers = read_image(memory, runtime_address, HEADERS_SIZE, error);
    if (!headers)
        return NULL;
    struct elf_image *image = NULL;
    uint64_t size = memory_image_size(headers);
    if (!elf_image_is_loadable(headers) || size < sizeof(Elf64_Ehdr))
        error_format(error, ERROR_BAD_FILE, "it has no loadable segment");
    else if (size > MAX_MEMORY_IMAGE_SIZE)
        error_format(error, ERROR_LIMIT, "it is past the 1 GiB limit for a copy from memory");
    else if (size <= mapped_size && mapped_size <= MAX_MEMORY_IMAGE_SIZE)
        image = read_image(memory, runtime_address, mapped_size, error);
    else
        image = rebuild(headers, memory, runtime_address, size, error);
    elf_image_destroy(headers);
    return image;
}
