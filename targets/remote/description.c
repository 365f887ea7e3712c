#include "targets/remote/description.h"

enum {
    MAX_INCLUDES = 64,
    MAX_REGISTERS = 4096,
};

#define NO_OFFSET UINT64_MAX
#define FILE_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-/"

struct described_register {
    char name[16];
    uint64_t number;
    uint64_t size;
    uint64_t offset;
};

struct reading {
    struct stub *stub;
    GHashTable *files; /* Names to documents. */
    GArray *registers;
    uint64_t next_number;
    size_t include_count;
    bool lacks_files;
    char architecture[64];
};

static element_visitor on_element;

static void include(struct reading *reading, const char *name) {
    if (!name || name[strspn(name, FILE_NAME_CHARACTERS)] ||
        ++reading->include_count > MAX_INCLUDES) {
        link_fail(&reading->stub->link, "has bad or endless includes in its target.xml");
        return;
    }
    struct document *file = g_hash_table_lookup(reading->files, name);
    if (!file) {
        file = g_new0(struct document, 1);
        g_hash_table_insert(reading->files, g_strdup(name), file);
        document_ask(file, reading->stub, "features", name, 0);
        reading->lacks_files = true;
    } else if (file->is_over) {
        document_parse(file, on_element, reading);
    }
}

static void on_element(void *context, const char *name, const char **attributes, const char *text) {
    struct reading *reading = context;
    if (text && strcmp(name, "architecture") == 0) {
        g_strlcpy(reading->architecture, text, sizeof reading->architecture);
        g_strstrip(reading->architecture);
    } else if (!text && strcmp(name, "xi:include") == 0) {
        include(reading, attribute_text(attributes, "href"));
    } else if (strcmp(name, "reg") == 0 && attribute_text(attributes, "name") &&
               reading->registers->len < MAX_REGISTERS) {
        struct described_register found = {
            .number = attribute_number(attributes, "regnum", reading->next_number),
            .size = (uint32_t)attribute_number(attributes, "bitsize", 0) / 8,
            .offset = attribute_number(attributes, "offset", NO_OFFSET)};
        g_strlcpy(found.name, attribute_text(attributes, "name"), sizeof found.name);
        reading->next_number = found.number + 1;
        g_array_append_val(reading->registers, found);
    }
}

static int compare_numbers(const void *a, const void *b) {
    uint64_t first = ((const struct described_register *)a)->number;
    uint64_t second = ((const struct described_register *)b)->number;
    return (first > second) - (first < second);
}

static void place_registers(struct description *description, GArray *registers) {
    const struct arch *arch = description->arch;
    g_array_sort(registers, compare_numbers);
    uint64_t offset = 0;
    for (size_t i = 0; i < registers->len; i++) {
        const struct described_register *found =
            &g_array_index(registers, struct described_register, i);
        if (found->offset != NO_OFFSET)
            offset = found->offset;
        for (int slot = 0; slot < arch->register_count; slot++) {
            if (strcmp(found->name, arch->registers[slot].name) == 0 &&
                found->size <= sizeof(uint64_t) && offset < MAX_PACKET_SIZE)
                description->places[slot] = (struct register_place){offset, found->size};
        }
        offset += found->size;
    }
}

static void destroy_file(void *file) {
    document_deinit(file);
    g_free(file);
}

bool description_read(struct description *description, const struct document *target_xml,
                      struct error *error) {
    *description = (struct description){0};
    struct link *link = &target_xml->stub->link;
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, destroy_file);
    g_autoptr(GArray) registers = g_array_new(false, false, sizeof(struct described_register));
    struct reading reading = {.lacks_files = target_xml->is_whole};
    /* Registers are numbered in the order of the includes, so each pass starts afresh. */
    while (reading.lacks_files) {
        reading = (struct reading){target_xml->stub, files, g_array_set_size(registers, 0)};
        document_parse(target_xml, on_element, &reading);
        if (!link_flush(link))
            return link_check(link, error);
    }
    if (!reading.architecture[0])
        return true;
    description->arch = arch_for_stub(reading.architecture);
    if (!description->arch)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the stub at %s serves the architecture \"%s\", which is not supported",
                    link->address, reading.architecture);
    if (registers->len == 0)
        description_assume(description, description->arch);
    else
        place_registers(description, registers);
    return true;
}

void description_assume(struct description *description, const struct arch *arch) {
    *description = (struct description){arch};
    size_t size = arch->format.word_size;
    for (const struct stub_run *run = arch->stub.runs; run->count > 0; run++) {
        for (int i = 0; i < run->count; i++)
            description->places[run->first_slot + i] =
                (struct register_place){(run->first_word + i) * size, size};
    }
}

void description_decode(const struct description *description, const GString *reply,
                        struct registers *registers) {
    const struct arch *arch = description->arch;
    registers->known = 0;
    for (int slot = 0; slot < arch->register_count; slot++) {
        struct register_place place = description->places[slot];
        uint8_t value[sizeof(uint64_t)];
        if (place.size > 0 && place.offset + place.size <= reply->len / 2 &&
            hex_decode(reply->str + 2 * place.offset, place.size, value))
            registers_set(registers, slot,
                          number_decode(value, place.size, arch->format.big_endian));
    }
}
