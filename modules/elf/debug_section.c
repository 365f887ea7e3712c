#include "modules/elf/debug_section.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

enum {
    COMPRESSION_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks. */
    HUGE_PAGE_SIZE = 2 << 20,
    MAX_MINI_DEBUG_SIZE = 256 << 20,
};

/* In a .dwo file, gcc gives each type unit a .debug_info.dwo of its own. The code's is the last. */
const struct elf_section *debug_section_find(const struct elf_image *image, const char *name) {
    for (size_t i = image->section_count; i-- > 0;) {
        const struct elf_section *section = &image->sections[i];
        if (section->type == SHT_NOBITS || section->name[0] != '.')
            continue;
        const char *rest = section->name + (section->name[1] == 'z' ? 2 : 1);
        if (g_str_has_prefix(rest, "debug_") && strcmp(rest + strlen("debug_"), name) == 0)
            return section;
    }
    return NULL;
}

/* Faulting in small pages one by one costs a third as much as inflating into them. */
static uint8_t *allocate(size_t size) {
    if (size < HUGE_PAGE_SIZE)
        return g_try_malloc(size);
    size += -size % HUGE_PAGE_SIZE;
    uint8_t *memory = aligned_alloc(HUGE_PAGE_SIZE, size);
    if (memory)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static bool inflate_zlib(struct bytes packed, uint8_t *out, size_t size) {
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    bool ok = decompressor && libdeflate_zlib_decompress(decompressor, packed.data, packed.size,
                                                         out, size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    return ok;
}

static bool inflate(struct section_contents *contents, const struct elf_section *section,
                    uint64_t method, uint64_t size, struct bytes packed, struct error *error) {
    if (method != ELFCOMPRESS_ZLIB && method != COMPRESSION_ZSTD)
        return FAIL(error, ERROR_UNSUPPORTED, "%s has unknown compression type %" PRIu64,
                    section->name, method);
    if (size == 0)
        return true;
    g_autofree uint8_t *out = size <= MAX_INFLATED_SIZE ? allocate(size) : NULL;
    if (!out)
        return FAIL(error, ERROR_LIMIT,
                    "%s inflates to %" PRIu64 " bytes, past the 4 GiB limit or the free memory",
                    section->name, size);
    bool ok = method == ELFCOMPRESS_ZLIB
                  ? inflate_zlib(packed, out, size)
                  : ZSTD_decompress(out, size, packed.data, packed.size) == size;
    if (!ok)
        return FAIL(error, ERROR_BAD_FILE, "%s is damaged: it does not inflate", section->name);
    contents->bytes = (struct bytes){out, size};
    contents->inflated = g_steal_pointer(&out);
    return true;
}

bool section_contents_init(struct section_contents *contents, const struct elf_image *image,
                           const char *name, struct error *error) {
    *contents = (struct section_contents){0};
    const struct elf_section *section = debug_section_find(image, name);
    if (!section)
        return true;
    if (section->bytes.size != section->size)
        return FAIL(error, ERROR_BAD_FILE, "%s runs past the end of the file", section->name);

    struct cursor cursor = cursor_at(section->bytes, 0, image->format);
    uint64_t method = ELFCOMPRESS_ZLIB;
    uint64_t size;
    if (section->flags & SHF_COMPRESSED) {
        method = cursor_unsigned(&cursor, 4);
        cursor_seek(&cursor, image->format.word_size);
        size = cursor_word(&cursor);
        cursor_word(&cursor);
    } else if (debug_section_is_packed(section)) {
        cursor.format.big_endian = true;
        cursor_bytes(&cursor, strlen("ZLIB"));
        size = cursor_unsigned(&cursor, 8);
    } else {
        contents->bytes = section->bytes;
        return true;
    }
    return inflate(contents, section, method, size, bytes_from(section->bytes, cursor.position),
                   error);
}

void section_contents_deinit(struct section_contents *contents) {
    g_free(contents->inflated);
    *contents = (struct section_contents){0};
}

void section_contents_detach(struct section_contents *contents) {
    if (!contents->inflated)
        contents->bytes.data = contents->inflated =
            g_memdup2(contents->bytes.data, contents->bytes.size);
}

struct elf_image *mini_debug_image_create(const struct elf_image *image, struct error *error) {
    struct bytes packed = elf_image_section(image, ".gnu_debugdata")->bytes;
    lzma_stream stream = {.next_in = packed.data, .avail_in = packed.size};
    uint8_t *out = NULL;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_SIZE, 0);
    for (size_t capacity = 64 << 10; status == LZMA_OK && capacity <= MAX_MINI_DEBUG_SIZE;
         capacity *= 2) {
        out = g_realloc(out, capacity);
        stream.next_out = out + stream.total_out;
        stream.avail_out = capacity - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    size_t size = status == LZMA_STREAM_END ? stream.total_out : 0;
    bool is_too_large =
        status == LZMA_MEMLIMIT_ERROR || (size == 0 && stream.total_out == MAX_MINI_DEBUG_SIZE);
    lzma_end(&stream);
    struct elf_image *inner = elf_image_create_from_bytes(out, size, error);
    if (is_too_large)
        error_format(error, ERROR_LIMIT, ".gnu_debugdata inflates past the %d MiB limit",
                     MAX_MINI_DEBUG_SIZE >> 20);
    else if (!inner)
        error_format(error, ERROR_BAD_FILE, ".gnu_debugdata is damaged");
    return inner;
}
