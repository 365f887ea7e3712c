#include "modules/elf/elf_image.h"

#include <errno.h>
#include <gelf.h>
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

enum {
    MAX_BUILD_ID_SIZE = 64
};

static void start_libelf(void) {
    elf_version(EV_CURRENT);
}

static void read_segments(struct elf_image *image, Elf *elf) {
    size_t count = 0;
    if (elf_getphdrnum(elf, &count) != 0)
        return;
    image->segments = arena_allocate(&image->arena, count * sizeof *image->segments);
    GElf_Phdr header;
    for (size_t i = 0; i < count && gelf_getphdr(elf, (int)i, &header); i++) {
        image->segments[image->segment_count++] =
            (struct elf_segment){header.p_type,   header.p_flags, header.p_offset,
                                 header.p_filesz, header.p_vaddr, header.p_memsz};
    }
}

static void read_sections(struct elf_image *image, Elf *elf) {
    size_t count = 0;
    size_t names_index;
    GElf_Shdr header;
    if (elf_getshdrnum(elf, &count) != 0 || elf_getshdrstrndx(elf, &names_index) != 0 ||
        !gelf_getshdr(elf_getscn(elf, names_index), &header))
        return;
    struct bytes names = bytes_slice(image->bytes, header.sh_offset, header.sh_size);
    names.data = arena_copy(&image->arena, names.data, names.size);
    image->sections = arena_allocate(&image->arena, count * sizeof *image->sections);
    for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(elf, i), &header); i++) {
        struct elf_section *section = &image->sections[image->section_count++];
        *section = (struct elf_section){.name = bytes_string(names, header.sh_name),
                                        .type = header.sh_type,
                                        .link = header.sh_link,
                                        .flags = header.sh_flags,
                                        .elf_address = header.sh_addr,
                                        .size = header.sh_size};
        if (header.sh_type != SHT_NOBITS)
            section->bytes = bytes_slice(image->bytes, header.sh_offset, header.sh_size);
    }
}

static void search_notes(struct elf_image *image, struct bytes notes, uint64_t elf_address) {
    struct cursor cursor = cursor_at(notes, 0, image->format);
    while (!image->build_id.size && cursor_left(&cursor) > 0) {
        uint64_t name_size = cursor_unsigned(&cursor, 4);
        uint64_t data_size = cursor_unsigned(&cursor, 4);
        uint64_t type = cursor_unsigned(&cursor, 4);
        const char *name = bytes_string(cursor_bytes(&cursor, name_size), 0);
        cursor_bytes(&cursor, -name_size % 4);
        struct bytes data = cursor_bytes(&cursor, data_size);
        cursor_bytes(&cursor, -data_size % 4);
        if (type != NT_GNU_BUILD_ID || strcmp(name, "GNU") != 0 || !data.size ||
            data.size > MAX_BUILD_ID_SIZE)
            continue;
        image->build_id_in_file = data;
        image->build_id =
            (struct bytes){arena_copy(&image->arena, data.data, data.size), data.size};
        image->build_id_address = elf_address ? elf_address + (size_t)(data.data - notes.data) : 0;
    }
}

/* Sections come first, because a debug file keeps the segments of the file that it came from. */
static void find_build_id(struct elf_image *image) {
    for (size_t i = 0; i < image->section_count; i++) {
        if (image->sections[i].type == SHT_NOTE)
            search_notes(image, image->sections[i].bytes, image->sections[i].elf_address);
    }
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type == PT_NOTE)
            search_notes(image, bytes_slice(image->bytes, segment->file_offset, segment->file_size),
                         segment->elf_address);
    }
}

/* libelf gets no mapping of a file: it would check a header and then read it again, by when the
 * file may have been cut or rewritten. */
static struct elf_image *parse(struct elf_image *image, int descriptor, struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    Elf *elf = image->file         ? elf_begin(descriptor, ELF_C_READ, NULL)
               : image->bytes.size ? elf_memory((char *)image->bytes.data, image->bytes.size)
                                   : NULL;
    GElf_Ehdr header;
    if (elf_kind(elf) == ELF_K_ELF && gelf_getehdr(elf, &header)) {
        image->format.word_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
        image->format.big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
        image->machine = header.e_machine;
        image->type = header.e_type;
        image->entry_address = header.e_entry;
        image->header.size = MIN(gelf_fsize(elf, ELF_T_EHDR, 1, EV_CURRENT), image->bytes.size);
        image->header.data = arena_copy(&image->arena, image->bytes.data, image->header.size);
        read_segments(image, elf);
        read_sections(image, elf);
        find_build_id(image);
    } else {
        error_format(error, ERROR_BAD_FILE, "not an ELF file");
        g_clear_pointer(&image, elf_image_destroy);
    }
    elf_end(elf);
    return image;
}

struct elf_image *elf_image_create(int descriptor, struct error *error) {
    struct elf_image *image = g_new0(struct elf_image, 1);
    if (!file_identify(descriptor, &image->identity) || image->identity.size == 0)
        return parse(image, -1, error);
    image->file = mapped_file_create(descriptor, image->identity.size);
    if (!image->file) {
        error_format(error, ERROR_SYSTEM, "cannot be mapped: %s", g_strerror(errno));
        elf_image_destroy(image);
        return NULL;
    }
    image->bytes = mapped_file_bytes(image->file);
    return parse(image, descriptor, error);
}

struct elf_image *elf_image_create_from_bytes(uint8_t *data, size_t size, struct error *error) {
    struct elf_image *image = g_new0(struct elf_image, 1);
    image->bytes.data = data;
    image->bytes.size = size;
    return parse(image, -1, error);
}

void elf_image_destroy(struct elf_image *image) {
    if (!image)
        return;
    if (image->file)
        mapped_file_destroy(image->file);
    else
        g_free((void *)image->bytes.data);
    arena_deinit(&image->arena);
    g_free(image);
}

bool elf_image_is_intact(const struct elf_image *image) {
    return bytes_equal(image->build_id, image->build_id_in_file) &&
           bytes_equal(image->header, bytes_slice(image->bytes, 0, image->header.size)) &&
           !(image->file && mapped_file_was_cut(image->file));
}

/* An image keeps no descriptor, and the path may have been under another root. */
bool elf_image_file_is_deleted(const struct elf_image *image) {
    if (!image->file)
        return false;
    uintptr_t start = (uintptr_t)image->bytes.data;
    uintptr_t end = start + image->bytes.size + -image->bytes.size % (size_t)getpagesize();
    g_autofree char *link =
        g_strdup_printf("/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, start, end);
    g_autofree char *path = g_file_read_link(link, NULL);
    return path && g_str_has_suffix(path, DELETED_MARK);
}

size_t elf_image_heap_size(const struct elf_image *image) {
    return image ? image->arena.size + (image->file ? 0 : image->bytes.size) : 0;
}

const struct elf_section *elf_image_section(const struct elf_image *image, const char *name) {
    for (size_t i = 0; i < image->section_count; i++) {
        if (strcmp(image->sections[i].name, name) == 0)
            return &image->sections[i];
    }
    return NULL;
}

const struct elf_section *elf_image_section_of_type(const struct elf_image *image, uint32_t type) {
    for (size_t i = 0; i < image->section_count; i++) {
        if (image->sections[i].type == type)
            return &image->sections[i];
    }
    return NULL;
}

const struct elf_section *elf_image_code_section(const struct elf_image *image,
                                                 uint64_t elf_address) {
    for (size_t i = 0; i < image->section_count; i++) {
        const struct elf_section *section = &image->sections[i];
        if ((section->flags & SHF_EXECINSTR) && elf_address - section->elf_address < section->size)
            return section;
    }
    return NULL;
}

const struct elf_segment *elf_image_segment_of_type(const struct elf_image *image, uint32_t type) {
    for (size_t i = 0; i < image->segment_count; i++) {
        if (image->segments[i].type == type)
            return &image->segments[i];
    }
    return NULL;
}

const struct elf_segment *elf_image_segment_at(const struct elf_image *image,
                                               uint64_t elf_address) {
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type == PT_LOAD && elf_address - segment->elf_address < segment->memory_size)
            return segment;
    }
    return NULL;
}

struct bytes elf_image_view(const struct elf_image *image, uint64_t elf_address) {
    const struct elf_segment *segment = elf_image_segment_at(image, elf_address);
    if (!segment)
        return (struct bytes){0};
    struct bytes rest = bytes_from(image->bytes, segment->file_offset);
    rest.size = MIN(rest.size, segment->file_size);
    return bytes_from(rest, elf_address - segment->elf_address);
}

bool elf_image_is_code(const struct elf_image *image, uint64_t elf_address) {
    /* Sections are the finer test: a code segment may hold the headers, at address 0. */
    if (image->section_count > 0)
        return elf_image_code_section(image, elf_address) != NULL;
    const struct elf_segment *segment = elf_image_segment_at(image, elf_address);
    return elf_address != 0 && segment && (segment->flags & PF_X);
}

bool elf_image_is_loadable(const struct elf_image *image) {
    return elf_image_segment_of_type(image, PT_LOAD) != NULL;
}

uint64_t elf_image_load_bias(const struct elf_image *image, uint64_t header_address) {
    const struct elf_segment *first = elf_image_segment_of_type(image, PT_LOAD);
    return header_address + first->file_offset - first->elf_address;
}

void elf_image_extent(const struct elf_image *image, uint64_t *start, uint64_t *end) {
    *start = UINT64_MAX;
    *end = 0;
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type == PT_LOAD) {
            *start = MIN(*start, segment->elf_address);
            *end = MAX(*end, segment->elf_address + segment->memory_size);
        }
    }
}

uint64_t elf_image_dynamic(const struct elf_image *image, uint64_t tag) {
    const struct elf_segment *segment = elf_image_segment_of_type(image, PT_DYNAMIC);
    if (!segment)
        return 0;
    struct bytes entries = bytes_slice(image->bytes, segment->file_offset, segment->file_size);
    struct cursor cursor = cursor_at(entries, 0, image->format);
    for (uint64_t entry_tag; (entry_tag = cursor_word(&cursor)) != DT_NULL;) {
        uint64_t value = cursor_word(&cursor);
        if (entry_tag == tag)
            return value;
    }
    return 0;
}
