#include "protocol/supply.h"

#include "unwind/arch/register_names.h"

#include <inttypes.h>

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define SPACES " \t\r\n"

static const struct parameter piece_fields[] = {
    {"address", TYPE_ADDRESS, .is_required = true},
    {"data", TYPE_STRING, .is_required = true},
    {0},
};

static const struct parameter module_fields[] = {
    {"base", TYPE_ADDRESS, .is_required = true},
    {"path", TYPE_STRING},
    {"size", TYPE_ADDRESS},
    {0},
};

const struct parameter supply_parameters[] = {
    {"arch", TYPE_STRING, "One of the architectures that hello lists", .is_required = true},
    {"registers", TYPE_OBJECT, "Names and values, with at least pc and sp", .is_required = true},
    {"memory", TYPE_RECORD, "Bytes in base64. Empty data says that the address's page is unmapped",
     .max_items = 65536, .fields = piece_fields},
    {"modules", TYPE_RECORD,
     "Each ELF file and where its header is; or, with a size and no path, generated code",
     .max_items = 8192, .fields = module_fields},
    {"frameRegisters", TYPE_BOOLEAN, "Give each frame's known registers"},
    {0},
};

/* A register's own name comes before an alias: on x86, lldb's "sp" is the low 16 bits. */
static bool read_registers_named(const struct arch *arch, const cJSON *object, bool by_alias,
                                 struct registers *registers, struct error *error) {
    uint64_t settled = registers->known;
    const cJSON *item;
    cJSON_ArrayForEach (item, object) {
        bool is_alias;
        int slot = arch_slot_named(arch, item->string, &is_alias);
        if (slot == NO_SLOT || is_alias != by_alias || settled & SLOT_BIT(slot) ||
            cJSON_IsNull(item))
            continue;
        if (!parameter_check(&(struct parameter){item->string, TYPE_ADDRESS}, item, error))
            return false;
        uint64_t value = word_wrap(arch->format, address_value(item));
        uint64_t earlier;
        if (registers_get(registers, slot, &earlier) && earlier != value)
            return FAIL(error, ERROR_INVALID_PARAMS, "\"registers\" has two values for %s",
                        arch->registers[slot].name);
        registers_set(registers, slot, value);
    }
    return true;
}

static bool read_registers(const struct arch *arch, const cJSON *object,
                           struct registers *registers, struct error *error) {
    if (!read_registers_named(arch, object, false, registers, error) ||
        !read_registers_named(arch, object, true, registers, error))
        return false;
    int slot = registers->known & SLOT_BIT(arch->pc_slot) ? arch->sp_slot : arch->pc_slot;
    return registers->known & SLOT_BIT(slot) ||
           FAIL(error, ERROR_INVALID_PARAMS, "for %s, \"registers\" needs \"%s\"", arch->name,
                arch->registers[slot].name);
}

/* GLib's decoder skips what it does not know, which would move all the bytes after it. */
static bool is_base64(const char *text) {
    size_t count = 0;
    for (size_t run = 1; run > 0; count += run) {
        text += strspn(text, SPACES);
        run = strspn(text, BASE64_DIGITS);
        text += run;
    }
    size_t padding = strspn(text, "=");
    text += padding;
    return padding <= 2 && (count + padding) % 4 == 0 && !text[strspn(text, SPACES)];
}

static bool read_piece(const cJSON *item, GArray *pieces, struct error *error) {
    struct memory_piece piece = {address_value(parameter_get(item, "address"))};
    const char *text = json_string(item, "data");
    if (!is_base64(text))
        return FAIL(error, ERROR_INVALID_PARAMS,
                    "the \"data\" at 0x%" PRIx64 " must be base64, with its padding",
                    piece.address);
    gsize size;
    piece.bytes.data = g_base64_decode(text, &size);
    piece.bytes.size = size;
    g_array_append_val(pieces, piece);
    return size <= UINT64_MAX - piece.address ||
           FAIL(error, ERROR_INVALID_PARAMS,
                "the \"data\" at 0x%" PRIx64 " runs off the end of memory", piece.address);
}

static void piece_deinit(void *piece) {
    g_free((void *)((struct memory_piece *)piece)->bytes.data);
}

bool supply_init(struct supply *supply, const struct arch *arch, const cJSON *parameters,
                 struct error *error) {
    *supply = (struct supply){.pieces = g_array_new(false, false, sizeof(struct memory_piece)),
                              .modules = g_array_new(false, false, sizeof(struct supplied_module))};
    g_array_set_clear_func(supply->pieces, piece_deinit);
    const cJSON *modules = parameter_get(parameters, "modules");
    const cJSON *item;
    cJSON_ArrayForEach (item, modules) {
        const char *path = json_string(item, "path");
        struct supplied_module module = {path && *path ? path : NULL,
                                         address_value(parameter_get(item, "base")),
                                         address_value(parameter_get(item, "size"))};
        g_array_append_val(supply->modules, module);
    }
    const cJSON *memory = parameter_get(parameters, "memory");
    cJSON_ArrayForEach (item, memory) {
        if (!read_piece(item, supply->pieces, error))
            return false;
    }
    return read_registers(arch, parameter_get(parameters, "registers"), &supply->registers, error);
}

void supply_deinit(struct supply *supply) {
    g_array_unref(supply->pieces);
    g_array_unref(supply->modules);
}
