#include "modules/dwarf_file.h"

#include "support/scoped.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>

enum {
    SIZE_WORTH_A_THREAD = 128 << 10
};

/* In the order of enum dwarf_section, laid out as an ELF string table. */
static const char section_names[] = "\0.debug_info\0.debug_abbrev\0.debug_str\0.debug_str_offsets"
                                    "\0.debug_rnglists\0.debug_ranges\0.debug_addr\0.debug_line"
                                    "\0.debug_line_str\0.debug_aranges";

static const char *section_name(enum dwarf_section section) {
    const char *name = section_names + 1;
    for (unsigned i = 0; i < section; i++)
        name += strlen(name) + 1;
    return name;
}

/* A run of sections to load. */
struct load {
    struct dwarf_file *file;
    const struct elf_image *image;
    const char *suffix;
    enum dwarf_section first;
    enum dwarf_section end;
    bool failed;
    struct error error;
};

static void *load_sections(void *argument) {
    struct load *load = argument;
    for (enum dwarf_section i = load->first; i < load->end; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s%s", section_name(i) + strlen(".debug_"), load->suffix);
        load->failed |=
            !section_contents_init(&load->file->sections[i], load->image, name, &load->error);
    }
    return NULL;
}

/* .debug_info takes longer to inflate than all the rest, so a second thread does those. */
bool dwarf_file_load(struct dwarf_file *file, const struct elf_image *image, const char *suffix,
                     struct error *error) {
    file->format = image->format;
    struct load info = {file, image, suffix, DWARF_INFO, DWARF_INFO + 1};
    struct load rest = {file, image, suffix, DWARF_INFO + 1, DWARF_SECTION_COUNT};
    const struct elf_section *section = debug_section_find(image, "info");
    pthread_t thread;
    bool has_thread = section && debug_section_is_packed(section) &&
                      section->size > SIZE_WORTH_A_THREAD &&
                      pthread_create(&thread, NULL, load_sections, &rest) == 0;
    load_sections(&info);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        load_sections(&rest);
    *error = info.failed ? info.error : rest.error;
    return !info.failed && !rest.failed;
}

static bool add_section(Elf *elf, size_t name_offset, uint32_t type, struct bytes bytes) {
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    if (!data)
        return false;
    data->d_buf = (void *)bytes.data;
    data->d_size = bytes.size;
    GElf_Shdr header = {.sh_name = name_offset, .sh_type = type, .sh_size = bytes.size};
    return gelf_update_shdr(section, &header);
}

/* libdw trusts that a string which starts in a section ends there too. */
static struct bytes terminated(struct bytes strings) {
    while (strings.size > 0 && strings.data[strings.size - 1] != '\0')
        strings.size--;
    return strings;
}

static Elf *create_empty_elf(struct data_format format) {
    /* libelf wants a file to write to, though nothing ever is. */
    SCOPED_DESCRIPTOR nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    Elf *elf = elf_begin(nowhere, ELF_C_WRITE, NULL);
    elf_cntl(elf, ELF_C_FDDONE);
    GElf_Ehdr header = {.e_shstrndx = 1};
    header.e_ident[EI_CLASS] = format.word_size == 8 ? ELFCLASS64 : ELFCLASS32;
    header.e_ident[EI_DATA] = format.big_endian ? ELFDATA2MSB : ELFDATA2LSB;
    gelf_newehdr(elf, header.e_ident[EI_CLASS]);
    gelf_update_ehdr(elf, &header);
    return elf;
}

bool dwarf_file_open(struct dwarf_file *file, struct error *error) {
    file->elf = create_empty_elf(file->format);
    bool ok = add_section(file->elf, 0, SHT_STRTAB,
                          (struct bytes){(const uint8_t *)section_names, sizeof section_names});
    for (enum dwarf_section i = 0; ok && i < DWARF_SECTION_COUNT; i++) {
        struct bytes bytes = file->sections[i].bytes;
        if (i == DWARF_STR || i == DWARF_LINE_STR)
            bytes = terminated(bytes);
        if (bytes.size > 0)
            ok = add_section(file->elf, section_name(i) - section_names, SHT_PROGBITS, bytes);
    }
    if (!ok)
        return FAIL(error, ERROR_SYSTEM, "libelf: %s", elf_errmsg(-1));
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    return file->dwarf || FAIL(error, ERROR_BAD_FILE, "unusable DWARF: %s", dwarf_errmsg(-1));
}

void dwarf_file_deinit(struct dwarf_file *file) {
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        section_contents_deinit(&file->sections[i]);
    *file = (struct dwarf_file){0};
}

size_t dwarf_file_size(const struct dwarf_file *file) {
    size_t size = 0;
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        size += section_contents_heap_size(&file->sections[i]);
    return size;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute) {
    Dwarf_Attribute found;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, attribute, &found), &value) == 0 ? value : 0;
}

const char *die_string(Dwarf_Die *die, unsigned attribute) {
    Dwarf_Attribute found;
    return dwarf_formstring(dwarf_attr(die, attribute, &found));
}
