#include "modules/dwarf/die_reader.h"

#include <dwarf.h>

enum {
    MAX_ATTRIBUTES = 256,
    VARIES = -1,
};

/* Attributes of known sizes, and then one that must be looked at, or else a form of 0. */
struct step {
    uint16_t known_size;
    uint16_t form;
    bool is_sibling;
};

struct layout {
    struct die_summary summary;
    struct step steps[];
};

struct unit_layouts {
    struct die_layouts *owner;
    struct cursor dies;
    struct cursor abbreviations; /* At the first that has not been read. */
    struct address_table by_code;
    Dwarf_Half version;
    uint8_t address_size;
    uint8_t offset_size;
};

void die_layouts_deinit(struct die_layouts *layouts) {
    for (size_t i = 0; i < layouts->units.capacity; i++) {
        struct unit_layouts *unit = layouts->units.slots[i].value;
        if (unit)
            address_table_deinit(&unit->by_code);
    }
    address_table_deinit(&layouts->units);
    arena_deinit(&layouts->arena);
}

size_t die_layouts_size(const struct die_layouts *layouts) {
    return address_table_size(&layouts->units) + layouts->arena.size + layouts->tables_size;
}

static int form_size(const struct unit_layouts *unit, uint64_t form) {
    static const uint8_t sizes[] = {
        [DW_FORM_data1] = 1,    [DW_FORM_data2] = 2,    [DW_FORM_data4] = 4,  [DW_FORM_data8] = 8,
        [DW_FORM_ref1] = 1,     [DW_FORM_ref2] = 2,     [DW_FORM_ref4] = 4,   [DW_FORM_ref8] = 8,
        [DW_FORM_strx1] = 1,    [DW_FORM_strx2] = 2,    [DW_FORM_strx3] = 3,  [DW_FORM_strx4] = 4,
        [DW_FORM_addrx1] = 1,   [DW_FORM_addrx2] = 2,   [DW_FORM_addrx3] = 3, [DW_FORM_addrx4] = 4,
        [DW_FORM_ref_sup4] = 4, [DW_FORM_ref_sup8] = 8, [DW_FORM_flag] = 1,   [DW_FORM_data16] = 16,
        [DW_FORM_ref_sig8] = 8,
    };
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_addr:
        return unit->address_size;
    case DW_FORM_ref_addr:
        return unit->version == 2 ? unit->address_size : unit->offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return unit->offset_size;
    default:
        return form < sizeof sizes && sizes[form] ? sizes[form] : VARIES;
    }
}

static void skip_value(struct die_reader *reader, uint64_t form) {
    struct cursor *cursor = &reader->cursor;
    while (form == DW_FORM_indirect)
        form = cursor_uleb128(cursor);
    switch (form) {
    case DW_FORM_string:
        cursor_string(cursor);
        break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        cursor_bytes(cursor, cursor_uleb128(cursor));
        break;
    case DW_FORM_block1:
        cursor_bytes(cursor, cursor_byte(cursor));
        break;
    case DW_FORM_block2:
    case DW_FORM_block4:
        cursor_bytes(cursor, cursor_unsigned(cursor, form == DW_FORM_block2 ? 2 : 4));
        break;
    case DW_FORM_sdata:
        cursor_sleb128(cursor);
        break;
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        cursor_uleb128(cursor);
        break;
    default: /* An unknown form fails the cursor, as VARIES bytes are never there. */
        cursor_bytes(cursor, (uint64_t)(int64_t)form_size(reader->unit, form));
    }
}

/* NULL if the abbreviation is damaged. */
static struct layout *read_layout(struct unit_layouts *unit) {
    struct cursor *cursor = &unit->abbreviations;
    struct die_summary summary = {.tag = (uint32_t)cursor_uleb128(cursor)};
    summary.has_children = cursor_byte(cursor) == DW_CHILDREN_yes;
    struct step steps[MAX_ATTRIBUTES + 1];
    size_t count = 0;
    uint16_t known_size = 0;
    for (size_t i = 0;; i++) {
        uint64_t name = cursor_uleb128(cursor);
        uint64_t form = cursor_uleb128(cursor);
        if (name == 0 && form == 0)
            break;
        if (i == MAX_ATTRIBUTES || form == 0 || form > UINT16_MAX)
            return NULL;
        if (form == DW_FORM_implicit_const)
            cursor_sleb128(cursor);
        summary.has_code |= name == DW_AT_low_pc || name == DW_AT_ranges;
        bool is_sibling =
            name == DW_AT_sibling && form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
        int size = form_size(unit, form);
        if (size == VARIES || is_sibling) {
            steps[count++] = (struct step){known_size, (uint16_t)form, is_sibling};
            known_size = 0;
        } else {
            known_size += size;
        }
    }
    if (cursor->failed || summary.tag == 0)
        return NULL;
    steps[count++] = (struct step){known_size};
    struct layout *layout =
        arena_allocate(&unit->owner->arena, sizeof *layout + count * sizeof *steps);
    layout->summary = summary;
    memcpy(layout->steps, steps, count * sizeof *steps);
    return layout;
}

static const struct layout *read_layouts_up_to(struct unit_layouts *unit, uint64_t wanted_code) {
    for (;;) {
        uint64_t code = cursor_uleb128(&unit->abbreviations);
        struct layout *layout = code ? read_layout(unit) : NULL;
        if (!layout) {
            cursor_fail(&unit->abbreviations);
            return NULL;
        }
        unit->owner->tables_size -= address_table_size(&unit->by_code);
        address_table_put(&unit->by_code, code, layout);
        unit->owner->tables_size += address_table_size(&unit->by_code);
        if (code == wanted_code)
            return layout;
    }
}

static struct unit_layouts *unit_create(struct die_layouts *layouts, Dwarf_Die *die) {
    struct unit_layouts unit = {layouts};
    Dwarf_Off abbreviations = 0;
    dwarf_cu_die(die->cu, &(Dwarf_Die){0}, &unit.version, &abbreviations, &unit.address_size,
                 &unit.offset_size, NULL, NULL);
    unit.abbreviations = die_section_at(die, DWARF_ABBREV, abbreviations);
    unit.dies = die_section_at(die, DWARF_INFO, 0);
    unit.dies.bytes = bytes_from(unit.dies.bytes, dwarf_dieoffset(die) - dwarf_cuoffset(die));
    struct cursor record = unit.dies;
    cursor_enter_record(&record);
    if (!record.failed) /* A unit that is cut short is read as far as it goes. */
        unit.dies = record;
    return arena_copy(&layouts->arena, &unit, sizeof unit);
}

struct die_reader die_reader_at(struct die_layouts *layouts, Dwarf_Die *die) {
    struct unit_layouts *unit = address_table_get(&layouts->units, (uintptr_t)die->cu);
    if (!unit) {
        unit = unit_create(layouts, die);
        address_table_put(&layouts->units, (uintptr_t)die->cu, unit);
    }
    struct die_reader reader = {unit->dies, unit};
    cursor_seek(&reader.cursor, dwarf_cuoffset(die));
    return reader;
}

struct die_summary die_reader_next(struct die_reader *reader) {
    struct cursor *cursor = &reader->cursor;
    uint64_t code = cursor_left(cursor) > 0 ? cursor_uleb128(cursor) : 0;
    if (code == 0)
        return (struct die_summary){0};
    const struct layout *layout = address_table_get(&reader->unit->by_code, code);
    if (!layout && !(layout = read_layouts_up_to(reader->unit, code))) {
        cursor_fail(cursor);
        return (struct die_summary){0};
    }
    struct die_summary die = layout->summary;
    for (const struct step *step = layout->steps;; step++) {
        cursor_bytes(cursor, step->known_size);
        if (step->form == 0)
            return cursor->failed ? (struct die_summary){0} : die;
        if (!step->is_sibling)
            skip_value(reader, step->form);
        else if (step->form == DW_FORM_ref_udata)
            die.sibling = cursor_uleb128(cursor);
        else
            die.sibling = cursor_unsigned(cursor, 1U << (step->form - DW_FORM_ref1));
    }
}

void die_reader_skip_children(struct die_reader *reader, struct die_summary parent) {
    struct cursor *cursor = &reader->cursor;
    size_t depth = 0;
    for (struct die_summary die = parent;; die = die_reader_next(reader)) {
        if (die.has_children && die.sibling >= cursor->position)
            cursor_seek(cursor, die.sibling);
        else if (die.has_children)
            depth++;
        else if (die.tag == 0 && depth > 0)
            depth--;
        if (depth == 0)
            return;
    }
}
