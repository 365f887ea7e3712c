#include "targets/core/core_match.h"

#include "targets/module_hunt.h"

enum {
    PIECE_SIZE = 64 << 10,
    MAX_COMPARED_SIZE = 1 << 20, /* Of each table of words. */
};

struct comparison {
    struct core_file *file;
    const struct elf_image *image;
    uint64_t load_bias;
    bool has_evidence;
    bool lacks_code;
};

/* gcore lists only what it saves, but it saves all that was written to. */
static bool has_same_layout(const struct comparison *comparison,
                            const struct elf_segment *segment) {
    uint64_t start = comparison->load_bias + segment->elf_address;
    const struct elf_segment *first = core_file_segment_at(comparison->file, start);
    const struct elf_segment *last =
        core_file_segment_at(comparison->file, start + segment->memory_size - 1);
    if (segment->flags & PF_W)
        return first && last && first->flags && last->flags;
    return !(segment->flags & PF_X) || !first ||
           ((first->flags & PF_X) && last && (last->flags & PF_X));
}

static bool has_same_bytes(struct comparison *comparison, const struct elf_segment *segment) {
    /* Stripping changes the ELF header. */
    uint64_t start =
        segment->elf_address + (segment->file_offset == 0 ? comparison->image->header.size : 0);
    struct bytes expected = elf_image_view(comparison->image, start);
    g_autofree uint8_t *actual = g_malloc(PIECE_SIZE);
    for (size_t done = 0; done < expected.size;) {
        uint64_t address = comparison->load_bias + start + done;
        size_t size = core_file_read_memory(comparison->file, address, actual,
                                            MIN(expected.size - done, PIECE_SIZE));
        if (memcmp(actual, expected.data + done, size) != 0)
            return false;
        comparison->has_evidence |= size > 0;
        comparison->lacks_code |= size == 0 && (segment->flags & PF_X);
        done += size ? size : HEADER_PAGE_SIZE - address % HEADER_PAGE_SIZE;
    }
    return true;
}

/* The loader may have added the bias. A word that the core lacks does not differ. */
static bool word_differs(struct comparison *comparison, uint64_t elf_address, uint64_t expected) {
    struct data_format format = comparison->image->format;
    uint64_t actual;
    if (!reader_word(&comparison->file->memory, comparison->load_bias + elf_address, format,
                     &actual))
        return false;
    comparison->has_evidence = true;
    return actual != expected && actual != word_wrap(format, expected + comparison->load_bias);
}

/* It has the sizes and places of most parts of the file, and DT_FINI marks the end of the code. */
static bool has_same_dynamic(struct comparison *comparison, const struct elf_segment *segment) {
    const struct elf_image *image = comparison->image;
    struct cursor cursor = cursor_at(elf_image_view(image, segment->elf_address), 0, image->format);
    for (uint64_t tag;
         cursor.position < MAX_COMPARED_SIZE && (tag = cursor_word(&cursor)) != DT_NULL;) {
        uint64_t address = segment->elf_address + cursor.position;
        uint64_t value = cursor_word(&cursor);
        /* PowerPC's loader relocates its own DT_PPC_GOT twice. */
        bool is_kept = tag != DT_DEBUG && tag < DT_LOPROC;
        if (word_differs(comparison, address - image->format.word_size, tag) ||
            (is_kept && word_differs(comparison, address, value)))
            return false;
    }
    return true;
}

/* These are all that a static program leaves to go by. Most change when any code changes size. A
 * few may differ in the right file too, where the loader chose among several functions. */
static bool has_same_code_pointers(struct comparison *comparison) {
    static const struct {
        const char *name;
        bool has_choices;
    } tables[] = {{".init_array"}, {".fini_array"}, {".opd"}, {".data.rel.ro", true}};
    const struct elf_image *image = comparison->image;
    size_t count = 0;
    size_t different_count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        const struct elf_section *section = elf_image_section(image, tables[i].name);
        struct cursor cursor =
            cursor_at(section ? section->bytes : (struct bytes){0}, 0, image->format);
        while (section && cursor_left(&cursor) > 0 && cursor.position < MAX_COMPARED_SIZE) {
            uint64_t address = section->elf_address + cursor.position;
            uint64_t value = cursor_word(&cursor);
            if (!elf_image_is_code(image, value))
                continue;
            count++;
            bool differs = word_differs(comparison, address, value);
            if (differs && !tables[i].has_choices)
                return false;
            different_count += differs;
        }
    }
    return different_count <= count / 4;
}

static const char *compare(struct comparison *comparison) {
    static const char *const bytes_differ = "its bytes differ from those in the core";
    for (size_t i = 0; i < comparison->image->segment_count; i++) {
        const struct elf_segment *segment = &comparison->image->segments[i];
        bool is_loaded = segment->type == PT_LOAD && segment->memory_size > 0;
        if (is_loaded && !has_same_layout(comparison, segment))
            return "its segments are not where the core has them";
        if (is_loaded && !(segment->flags & PF_W) && !has_same_bytes(comparison, segment))
            return bytes_differ;
        if (segment->type == PT_DYNAMIC && !has_same_dynamic(comparison, segment))
            return bytes_differ;
    }
    return has_same_code_pointers(comparison) ? NULL : bytes_differ;
}

/* Go's linker gives a program a hash of its own in place of a build-id, among the bytes that have
 * been compared. `go build` touches the file even when it has nothing to do. */
static bool has_compared_go_id(const struct comparison *comparison) {
    const struct elf_section *note = elf_image_section(comparison->image, ".note.go.buildid");
    return note && note->bytes.size > 0 &&
           core_file_holds(comparison->file, comparison->load_bias + note->elf_address,
                           note->bytes.size);
}

static enum core_evidence weigh(const struct comparison *comparison) {
    if (!comparison->has_evidence)
        return EVIDENCE_LAYOUT;
    return comparison->lacks_code && !has_compared_go_id(comparison) ? EVIDENCE_PARTIAL
                                                                     : EVIDENCE_PROOF;
}

struct core_match core_match(struct core_file *file, const struct loaded_module *module,
                             const struct elf_image *image) {
    const char *objection = module_file_objection(image, arch_for_elf(file->machine, file->format));
    if (objection)
        return (struct core_match){objection};
    const struct elf_image *headers = module->headers;
    if (headers && headers->build_id.size > 0) {
        bool is_same = bytes_equal(image->build_id, headers->build_id);
        return (struct core_match){is_same ? NULL : "its build-id differs from the one in the core",
                                   EVIDENCE_PROOF};
    }
    struct comparison comparison = {file, image,
                                    elf_image_load_bias(image, module->header_address)};
    objection = compare(&comparison);
    if (!objection && headers && headers->entry_address != image->entry_address)
        objection = "its entry point differs from the one in the core";
    return (struct core_match){objection, weigh(&comparison)};
}
