#include "modules/unwind_tables.h"

static bool read_image(struct reader *reader, uint64_t elf_address, void *out, size_t size) {
    const struct unwind_tables *tables = CONTAINER_OF(reader, struct unwind_tables, image_reader);
    struct bytes bytes = bytes_slice(elf_image_view(tables->image, elf_address), 0, size);
    return bytes.data && memcpy(out, bytes.data, size);
}

static uint64_t section_address(const struct elf_image *image, const char *name) {
    const struct elf_section *section = elf_image_section(image, name);
    return section ? section->elf_address : 0;
}

static struct cfi_section describe(struct unwind_tables *tables, enum cfi_source source,
                                   struct bytes bytes, uint64_t elf_address) {
    const struct elf_image *image = tables->image;
    uint64_t got_address = elf_image_dynamic(image, DT_PLTGOT);
    return (struct cfi_section){
        source,
        bytes,
        image->format,
        {.section = elf_address,
         .text = section_address(image, ".text"),
         .data = got_address ? got_address : section_address(image, ".got"),
         .image = &tables->image_reader},
    };
}

static void open_eh_frame(struct unwind_tables *tables) {
    const struct elf_image *image = tables->image;
    const struct elf_segment *segment = elf_image_segment_of_type(image, PT_GNU_EH_FRAME);
    const struct elf_section *section = elf_image_section(image, ".eh_frame");
    struct cfi_header header;
    bool has_header =
        segment && cfi_parse_header(bytes_slice(elf_image_view(image, segment->elf_address), 0,
                                                segment->file_size),
                                    segment->elf_address, image->format, &header);
    if (!has_header && !section)
        return;
    uint64_t elf_address = has_header ? header.eh_frame_address : section->elf_address;
    struct bytes bytes = section && section->elf_address == elf_address
                             ? section->bytes
                             : elf_image_view(image, elf_address);
    struct cfi_section eh_frame = describe(tables, CFI_SOURCE_EH_FRAME, bytes, elf_address);
    struct cfi_entry first;
    if (cfi_parse_entry(&eh_frame, 0, &first) && first.kind == CFI_ENTRY_TERMINATOR &&
        !(has_header && header.entry_count > 0))
        return;
    tables->eh_frame = cfi_table_create(&eh_frame, has_header ? &header : NULL);
}

static bool open_debug_frame(struct unwind_tables *tables, const struct elf_image *image) {
    struct section_contents *contents = &tables->debug_frame_contents;
    struct error error;
    if (!section_contents_init(contents, image, "frame", &error))
        faults_add(&tables->faults, "%s", error.message);
    if (contents->bytes.size == 0)
        return false;
    if (image != tables->image)
        section_contents_detach(contents);
    struct cfi_section section = describe(tables, CFI_SOURCE_DEBUG_FRAME, contents->bytes, 0);
    tables->debug_frame = cfi_table_create(&section, NULL);
    return true;
}

static void open_ehabi(struct unwind_tables *tables) {
    const struct elf_image *image = tables->image;
    const struct elf_segment *index =
        image->machine == EM_ARM ? elf_image_segment_of_type(image, PT_ARM_EXIDX) : NULL;
    if (index)
        tables->ehabi = (struct ehabi_table){
            bytes_slice(elf_image_view(image, index->elf_address), 0, index->file_size),
            index->elf_address, image->format, &tables->image_reader};
}

void unwind_tables_init(struct unwind_tables *tables, const struct elf_image *image) {
    *tables = (struct unwind_tables){.image = image, .image_reader = {read_image}};
    open_eh_frame(tables);
    open_ehabi(tables);
}

void unwind_tables_deinit(struct unwind_tables *tables) {
    g_clear_pointer(&tables->eh_frame, cfi_table_destroy);
    g_clear_pointer(&tables->debug_frame, cfi_table_destroy);
    section_contents_deinit(&tables->debug_frame_contents);
    faults_deinit(&tables->faults);
}

bool unwind_tables_have_debug_frame(struct unwind_tables *tables) {
    if (!tables->opened_debug_frame)
        open_debug_frame(tables, tables->image);
    tables->opened_debug_frame = true;
    return tables->debug_frame != NULL;
}

bool unwind_tables_find(struct unwind_tables *tables, uint64_t elf_address, struct cfi_row *row) {
    return (tables->eh_frame && cfi_table_find(tables->eh_frame, elf_address, row)) ||
           (unwind_tables_have_debug_frame(tables) &&
            cfi_table_find(tables->debug_frame, elf_address, row)) ||
           ehabi_find(&tables->ehabi, elf_address, row);
}

bool unwind_tables_adopt(struct unwind_tables *tables, const struct elf_image *debug_image) {
    return !unwind_tables_have_debug_frame(tables) && open_debug_frame(tables, debug_image);
}

size_t unwind_tables_size(const struct unwind_tables *tables) {
    return (tables->eh_frame ? cfi_table_size(tables->eh_frame) : 0) +
           (tables->debug_frame ? cfi_table_size(tables->debug_frame) : 0) +
           section_contents_heap_size(&tables->debug_frame_contents);
}
