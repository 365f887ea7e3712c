#include "targets/remote/survey.h"

#include "modules/mapping.h"

enum {
    MAX_MODULES = 8192,
    MAX_DYNAMIC_ENTRIES = 1024,
    LIKELY_DESCRIPTION_SIZE = 32 << 10,
    LIKELY_LIBRARY_LIST_SIZE = 16 << 10,
};

#define DELETED_MARK " (deleted)"

/* The words of the loader's struct r_debug and struct link_map. */
enum {
    R_DEBUG_MAP = 1,
    LINK_MAP_BIAS = 0,
    LINK_MAP_NAME = 1,
    LINK_MAP_NEXT = 3,
};

void survey_deinit(struct survey *survey) {
    document_deinit(&survey->target_xml);
    document_deinit(&survey->auxv);
    document_deinit(&survey->program_path);
    document_deinit(&survey->libraries);
}

void survey_ask(struct survey *survey, bool is_new_program) {
    struct stub *stub = survey->memory->stub;
    if (is_new_program) {
        document_ask(&survey->target_xml, stub, "features", "target.xml", LIKELY_DESCRIPTION_SIZE);
        document_ask(&survey->auxv, stub, "auxv", "", 0);
        document_ask(&survey->program_path, stub, "exec-file", "", 0);
    }
    document_ask(&survey->libraries, stub, "libraries-svr4", "", LIKELY_LIBRARY_LIST_SIZE);
}

static uint64_t auxv_value(const struct survey *survey, struct data_format format, uint64_t type) {
    const GString *text = survey->auxv.text;
    struct cursor cursor = cursor_at((struct bytes){(uint8_t *)text->str, text->len}, 0, format);
    for (uint64_t entry_type; (entry_type = cursor_word(&cursor)) != AT_NULL;) {
        uint64_t value = cursor_word(&cursor);
        if (entry_type == type)
            return value;
    }
    return 0;
}

static uint64_t program_header_address(const struct survey *survey, struct data_format format) {
    return auxv_value(survey, format, AT_PHDR) / REMOTE_PAGE_SIZE * REMOTE_PAGE_SIZE;
}

struct elf_image *survey_read_headers(struct survey *survey, uint64_t header_address,
                                      uint64_t *load_bias) {
    uint8_t *page = g_malloc(REMOTE_PAGE_SIZE);
    size_t size = page_cache_read(survey->memory, header_address, page, REMOTE_PAGE_SIZE);
    struct error ignored;
    struct elf_image *headers = elf_image_create_from_bytes(page, size, &ignored);
    const struct elf_segment *first = headers ? elf_image_segment_of_type(headers, PT_LOAD) : NULL;
    if (first)
        *load_bias = header_address + first->file_offset - first->elf_address;
    else
        g_clear_pointer(&headers, elf_image_destroy);
    return headers;
}

static bool runs_program_for(struct survey *survey, const struct arch *arch) {
    uint64_t address = program_header_address(survey, arch->format);
    uint64_t load_bias;
    struct elf_image *headers = address ? survey_read_headers(survey, address, &load_bias) : NULL;
    bool is_match = headers && arch_for_elf(headers->machine, headers->format) == arch;
    elf_image_destroy(headers);
    return is_match;
}

bool survey_describe(struct survey *survey, struct error *error) {
    struct description *description = &survey->description;
    if (!description_read(description, &survey->target_xml, error))
        return false;
    for (const struct arch *const *arch = architectures; *arch && !description->arch; arch++) {
        if (runs_program_for(survey, *arch))
            description_assume(description, *arch);
    }
    return description->arch ||
           FAIL(error, ERROR_UNSUPPORTED,
                "the stub at %s runs a program whose architecture is unknown or not supported",
                survey->memory->stub->link.address);
}

/* Takes over `path`. The first role that is seen for an address stands. */
static void add(GArray *sightings, uint64_t header_address, char *path, enum module_role role) {
    struct sighting sighting = {header_address, path, role};
    bool is_new = header_address != 0 && sightings->len < MAX_MODULES;
    for (size_t i = 0; i < sightings->len && is_new; i++)
        is_new = g_array_index(sightings, struct sighting, i).header_address != header_address;
    if (is_new)
        g_array_append_val(sightings, sighting);
    else
        g_free(path);
}

/* A shared library is linked at 0, so its load bias is the address of its header. */
static void on_library(void *sightings, const char *name, const char **attributes,
                       const char *text) {
    if (!text && strcmp(name, "library") == 0)
        add(sightings, attribute_number(attributes, "l_addr", 0),
            attribute_bytes(attributes, "name"), ROLE_LIBRARY);
}

/* 0 if it cannot be read. */
static uint64_t word_at(struct survey *survey, uint64_t address, size_t index) {
    struct data_format format = survey->description.arch->format;
    uint64_t value = 0;
    if (address)
        reader_word(&survey->memory->reader, address + index * format.word_size, format, &value);
    return value;
}

static uint64_t find_r_debug(struct survey *survey, uint64_t program_address) {
    uint64_t load_bias;
    struct elf_image *headers = survey_read_headers(survey, program_address, &load_bias);
    const struct elf_segment *dynamic =
        headers ? elf_image_segment_of_type(headers, PT_DYNAMIC) : NULL;
    uint64_t entries = dynamic ? load_bias + dynamic->elf_address : 0;
    elf_image_destroy(headers);
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES && word_at(survey, entries, 2 * i) != DT_NULL; i++) {
        if (word_at(survey, entries, 2 * i) == DT_DEBUG)
            return word_at(survey, entries, 2 * i + 1);
    }
    return 0;
}

static void follow_link_maps(struct survey *survey, uint64_t program_address, GArray *sightings) {
    uint64_t entry = word_at(survey, find_r_debug(survey, program_address), R_DEBUG_MAP);
    for (size_t i = 0; entry && i < MAX_MODULES; i++) {
        add(sightings, word_at(survey, entry, LINK_MAP_BIAS),
            page_cache_read_path(survey->memory, word_at(survey, entry, LINK_MAP_NAME)),
            ROLE_LIBRARY);
        entry = word_at(survey, entry, LINK_MAP_NEXT);
    }
}

static void sighting_deinit(void *sighting) {
    g_free(((struct sighting *)sighting)->path);
}

GArray *survey_list_modules(struct survey *survey) {
    struct data_format format = survey->description.arch->format;
    GArray *sightings = g_array_new(false, false, sizeof(struct sighting));
    g_array_set_clear_func(sightings, sighting_deinit);
    GString *path = survey->program_path.text;
    if (path->len == 0 && auxv_value(survey, format, AT_EXECFN)) {
        g_autofree char *given =
            page_cache_read_path(survey->memory, auxv_value(survey, format, AT_EXECFN));
        g_string_assign(path, given);
    }
    if (g_str_has_suffix(path->str, DELETED_MARK))
        g_string_truncate(path, strlen(path->str) - strlen(DELETED_MARK));
    uint64_t program_address = program_header_address(survey, format);
    add(sightings, program_address, g_strdup(path->str), ROLE_PROGRAM);
    add(sightings, auxv_value(survey, format, AT_SYSINFO_EHDR), g_strdup("[vdso]"), ROLE_VDSO);
    if (survey->libraries.is_whole)
        document_parse(&survey->libraries, on_library, sightings);
    else if (program_address)
        follow_link_maps(survey, program_address, sightings);
    /* A program that has only just been launched has no list yet. */
    add(sightings, auxv_value(survey, format, AT_BASE), g_strdup(""), ROLE_LOADER);
    return sightings;
}

void survey_add_mapped_files(GArray *sightings, const GArray *regions) {
    const struct region *first = NULL;
    for (size_t i = 0; i < regions->len; i++) {
        const struct region *region = &g_array_index(regions, struct region, i);
        bool is_same_file =
            first && first->inode == region->inode && first->device == region->device;
        /* With lld, several adjoining segments of a small file start at offset 0. */
        if (region->inode != 0 && region->file_offset == 0 &&
            !(is_same_file && region[-1].file_offset == 0 && region[-1].end == region->start))
            first = region;
        else if (!is_same_file)
            continue;
        if (region->is_code)
            add(sightings, first->start, g_strdup(first->path), ROLE_LIBRARY);
    }
}
