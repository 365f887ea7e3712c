#include "targets/remote/file_sections.h"

#include "targets/remote/stub_file.h"

enum {
    MAX_SECTIONS = 1024,

    ALIGNMENT = 8,
};

struct field {
    size_t offset;
    size_t size;
};

#define FIELD_OF(type, member) ((struct field){offsetof(type, member), sizeof((type *)0)->member})
#define FIELD(file, record, member)                                                                \
    ((file)->headers->format.word_size == 8 ? FIELD_OF(Elf64_##record, member)                     \
                                            : FIELD_OF(Elf32_##record, member))

struct file_sections {
    struct stub *stub;
    const struct elf_image *headers;
    uint64_t *room;
    uint64_t descriptor;
    GByteArray *data; /* The first page, the section headers, then the sections. */
    size_t section_count;
    size_t header_size;            /* Of one section. */
    uint32_t places[MAX_SECTIONS]; /* Where each section is in `data`; 0 if it is not. */
    size_t open_count;             /* Of requests. */
    void (*next_step)(struct file_sections *file); /* For when they have been answered. */
    bool is_asked;
    bool lacked_room;
    bool is_over_limit;
    bool is_spoiled;
    bool is_whole;
};

static uint64_t get(const struct file_sections *file, const uint8_t *record, struct field field) {
    return number_decode(record + field.offset, field.size, file->headers->format.big_endian);
}

static void set(const struct file_sections *file, uint8_t *record, struct field field,
                uint64_t value) {
    number_encode(record + field.offset, field.size, file->headers->format.big_endian, value);
}

static uint8_t *section_header(const struct file_sections *file, uint8_t *data, size_t index) {
    return data + file->headers->bytes.size + index * file->header_size;
}

#define SECTION(file, index, member)                                                               \
    get(file, section_header(file, (file)->data->data, index), FIELD(file, Shdr, member))
#define HEADER(file, member) get(file, (file)->headers->header.data, FIELD(file, Ehdr, member))

static void advance(struct file_sections *file) {
    while (file->open_count == 0 && file->next_step && !file->is_spoiled)
        g_steal_pointer (&file->next_step)(file);
    if (file->open_count > 0)
        return;
    file->is_whole = !file->is_spoiled;
    stub_file_ask_close(file->stub, file->descriptor);
}

/* The argument holds the place in `data`, and the size. */
static void on_part(void *context, uint64_t argument, const GString *reply) {
    struct file_sections *file = context;
    struct bytes part;
    if (stub_file_parse_bytes(reply, &part) && part.size == (uint32_t)argument)
        memcpy(file->data->data + (argument >> 32), part.data, part.size);
    else
        file->is_spoiled = true;
    file->open_count--;
    advance(file);
}

/* Returns where in `data` the bytes will be, or 0 if they are too many. */
static uint32_t ask_range(struct file_sections *file, uint64_t file_offset, uint64_t size) {
    size_t place = file->data->len;
    bool is_too_large = size > MAX_FILE_SECTIONS_SIZE - place;
    file->is_over_limit |= is_too_large;
    file->lacked_room |= !is_too_large && size > *file->room;
    if (is_too_large || size > *file->room)
        return 0;
    *file->room -= size;
    g_byte_array_set_size(file->data, place + size + -size % ALIGNMENT);
    memset(file->data->data + place + size, 0, -size % ALIGNMENT);
    for (size_t done = 0; done < size; done += file->stub->chunk_size) {
        size_t count = MIN(file->stub->chunk_size, size - done);
        stub_file_ask_read(file->stub, file->descriptor, file_offset + done, count, on_part, file,
                           (uint64_t)(place + done) << 32 | count);
        file->open_count++;
    }
    return (uint32_t)place;
}

static void ask_section(struct file_sections *file, size_t index) {
    if (!(SECTION(file, index, sh_flags) & SHF_ALLOC) && !file->places[index])
        file->places[index] =
            ask_range(file, SECTION(file, index, sh_offset), SECTION(file, index, sh_size));
}

static void ask_named_sections(struct file_sections *file) {
    static const char *const wanted[] = {".debug_frame", ".zdebug_frame", ".gnu_debugdata", NULL};
    size_t names_index = HEADER(file, e_shstrndx);
    file->is_spoiled = names_index >= file->section_count || !file->places[names_index];
    for (size_t i = 0; i < file->section_count && !file->is_spoiled; i++) {
        struct bytes names = {file->data->data + file->places[names_index],
                              SECTION(file, names_index, sh_size)};
        if (g_strv_contains(wanted, bytes_string(names, SECTION(file, i, sh_name))))
            ask_section(file, i);
    }
}

static void ask_symbols(struct file_sections *file) {
    struct bytes first_page = file->headers->bytes;
    file->is_spoiled = memcmp(file->data->data, first_page.data, first_page.size) != 0;
    for (size_t i = 0; i < file->section_count && !file->is_spoiled; i++) {
        if (SECTION(file, i, sh_type) == SHT_SYMTAB || SECTION(file, i, sh_type) == SHT_STRTAB)
            ask_section(file, i);
    }
    file->next_step = ask_named_sections;
}

static void on_opened(void *context, uint64_t argument, const GString *reply) {
    (void)argument;
    struct file_sections *file = context;
    if (!stub_file_parse_number(reply, &file->descriptor))
        return;
    ask_range(file, 0, file->headers->bytes.size);
    file->is_spoiled = file->open_count == 0 || !ask_range(file, HEADER(file, e_shoff),
                                                           file->section_count * file->header_size);
    file->next_step = ask_symbols;
    advance(file);
}

struct file_sections *file_sections_ask(struct stub *stub, const char *path,
                                        const struct elf_image *headers, uint64_t *room) {
    struct file_sections *file = g_new(struct file_sections, 1);
    *file = (struct file_sections){stub, headers, room, .data = g_byte_array_new()};
    file->section_count = HEADER(file, e_shnum);
    file->header_size = headers->format.word_size == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    file->is_asked = path[0] == '/' && strlen(path) < stub->chunk_size && file->section_count > 0 &&
                     file->section_count <= MAX_SECTIONS &&
                     HEADER(file, e_shentsize) == file->header_size;
    if (file->is_asked)
        stub_file_ask_open(stub, path, on_opened, file);
    return file;
}

void file_sections_destroy(struct file_sections *sections) {
    g_byte_array_unref(sections->data);
    g_free(sections);
}

bool file_sections_fell_short(const struct file_sections *sections) {
    return sections->is_asked && (!sections->is_whole || sections->lacked_room);
}

bool file_sections_are_over_limit(const struct file_sections *sections) {
    return sections->is_over_limit;
}

/* What was fetched goes behind the image, and the headers are made to point there. */
struct elf_image *file_sections_graft(const struct file_sections *sections,
                                      struct elf_image *image) {
    if (!sections->is_whole)
        return image;
    size_t start = image->bytes.size + -image->bytes.size % ALIGNMENT;
    uint8_t *data = g_malloc0(start + sections->data->len);
    memcpy(data, image->bytes.data, image->bytes.size);
    memcpy(data + start, sections->data->data, sections->data->len);
    memcpy(data, sections->headers->header.data, sections->headers->header.size);
    set(sections, data, FIELD(sections, Ehdr, e_shoff), start + sections->headers->bytes.size);
    for (size_t i = 0; i < sections->section_count; i++) {
        uint8_t *header = section_header(sections, data + start, i);
        if (sections->places[i])
            set(sections, header, FIELD(sections, Shdr, sh_offset), start + sections->places[i]);
        else if (!(SECTION(sections, i, sh_flags) & SHF_ALLOC))
            memset(header, 0, sections->header_size);
    }
    elf_image_destroy(image);
    struct error ignored;
    return elf_image_create_from_bytes(data, start + sections->data->len, &ignored);
}
