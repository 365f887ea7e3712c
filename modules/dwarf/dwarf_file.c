#include "modules/dwarf/dwarf_file.h"

#include <gelf.h>
#include <stdio.h>

enum {
    SIZE_WORTH_A_THREAD = 128 << 10,
    NAMES_INDEX = 1,
    FIRST_DWARF_INDEX,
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

/* libdw trusts that a string which starts in a section ends there too. */
static struct bytes terminated(struct bytes strings) {
    while (strings.size > 0 && strings.data[strings.size - 1] != '\0')
        strings.size--;
    return strings;
}

/* An ELF file whose sections each hold one byte. Their contents are swapped in once it is open. */
struct shell {
    Elf64_Ehdr header;
    Elf64_Shdr sections[FIRST_DWARF_INDEX + DWARF_SECTION_COUNT];
    char names[sizeof section_names];
};

static bool put_in_byte_order(void *records, size_t size, Elf_Type type, unsigned byte_order) {
    Elf_Data data = {.d_buf = records, .d_type = type, .d_version = EV_CURRENT, .d_size = size};
    return elf64_xlatetof(&data, &data, byte_order) != NULL;
}

static Elf *open_shell(struct dwarf_file *file) {
    unsigned byte_order = file->format.big_endian ? ELFDATA2MSB : ELFDATA2LSB;
    struct shell *shell = file->shell = g_new(struct shell, 1);
    *shell = (struct shell){
        .header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, byte_order, EV_CURRENT},
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct shell, sections),
                   .e_shentsize = sizeof *shell->sections,
                   .e_shnum = G_N_ELEMENTS(shell->sections),
                   .e_shstrndx = NAMES_INDEX},
        .sections[NAMES_INDEX] = {.sh_type = SHT_STRTAB,
                                  .sh_offset = offsetof(struct shell, names),
                                  .sh_size = sizeof shell->names},
    };
    memcpy(shell->names, section_names, sizeof section_names);
    for (enum dwarf_section i = 0; i < DWARF_SECTION_COUNT; i++)
        shell->sections[FIRST_DWARF_INDEX + i] =
            (Elf64_Shdr){section_name(i) - section_names, SHT_PROGBITS, .sh_size = 1};
    bool ok = put_in_byte_order(&shell->header, sizeof shell->header, ELF_T_EHDR, byte_order) &&
              put_in_byte_order(shell->sections, sizeof shell->sections, ELF_T_SHDR, byte_order);
    return ok ? elf_memory((char *)shell, sizeof *shell) : NULL;
}

bool dwarf_file_open(struct dwarf_file *file, struct error *error) {
    file->elf = open_shell(file);
    for (enum dwarf_section i = 0; i < DWARF_SECTION_COUNT; i++) {
        struct bytes bytes = file->sections[i].bytes;
        if (i == DWARF_STR || i == DWARF_LINE_STR)
            bytes = terminated(bytes);
        /* libdw 0.188 reads the second of these, and 0.192 the first. */
        Elf_Scn *section = elf_getscn(file->elf, FIRST_DWARF_INDEX + i);
        Elf_Data *raw = elf_rawdata(section, NULL);
        Elf_Data *data = elf_getdata(section, NULL);
        if (!raw || !data)
            return FAIL(error, ERROR_SYSTEM, "libelf: %s", elf_errmsg(-1));
        raw->d_buf = data->d_buf = (void *)bytes.data;
        raw->d_size = data->d_size = bytes.size;
    }
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    return file->dwarf || FAIL(error, ERROR_BAD_FILE, "unusable DWARF: %s", dwarf_errmsg(-1));
}

static void close_handle(struct dwarf_file *file) {
    g_clear_pointer(&file->dwarf, dwarf_end);
    g_clear_pointer(&file->elf, elf_end);
    g_clear_pointer(&file->shell, g_free);
}

bool dwarf_file_replace_units(struct dwarf_file *file, uint8_t *units, size_t size) {
    close_handle(file);
    section_contents_deinit(&file->sections[DWARF_INFO]);
    file->sections[DWARF_INFO] = (struct section_contents){{units, size}, units};
    return dwarf_file_open(file, &(struct error){0});
}

void dwarf_file_deinit(struct dwarf_file *file) {
    close_handle(file);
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

struct cursor die_section_at(Dwarf_Die *die, enum dwarf_section section, uint64_t offset) {
    Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(die->cu));
    const Elf_Data *data = elf_getdata(elf_getscn(elf, FIRST_DWARF_INDEX + section), NULL);
    struct data_format format = {.big_endian = elf_getident(elf, NULL)[EI_DATA] == ELFDATA2MSB};
    return cursor_at((struct bytes){data->d_buf, data->d_size}, offset, format);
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
