#include "modules/dwarf/supplement.h"

enum {
    MAX_ID_SIZE = 64
};

struct link {
    const char *name;
    struct bytes id;
};

struct supplement_hunt {
    struct file_hunt hunt;
    struct bytes id;
};

/* A supplement has this section too, with its own id and no name. */
static struct link standard_link(const struct elf_image *image) {
    const struct elf_section *section = elf_image_section(image, ".debug_sup");
    if (!section)
        return (struct link){""};
    struct cursor cursor = cursor_at(section->bytes, 3, image->format); /* A version and a flag. */
    const char *name = cursor_string(&cursor);
    return (struct link){name, cursor_bytes(&cursor, cursor_uleb128(&cursor))};
}

static struct link link_of(const struct elf_image *image) {
    const struct elf_section *section = elf_image_section(image, ".gnu_debugaltlink");
    if (!section)
        return standard_link(image);
    const char *name = bytes_string(section->bytes, 0);
    return (struct link){name, bytes_from(section->bytes, strlen(name) + 1)};
}

const char *supplement_name(const struct elf_image *image) {
    struct link link = link_of(image);
    return *link.name && link.id.size > 0 && link.id.size <= MAX_ID_SIZE ? link.name : NULL;
}

static bool accept(struct file_hunt *base, const struct elf_image *image, const char *path) {
    (void)path;
    struct bytes id = ((struct supplement_hunt *)base)->id;
    struct link own = standard_link(image);
    return bytes_equal(image->build_id, id) || (!*own.name && bytes_equal(own.id, id));
}

struct found_file supplement_find(const struct elf_image *image, const char *path,
                                  const struct file_search *search) {
    struct link link = link_of(image);
    struct supplement_hunt whole = {{search, accept}, link.id};
    struct file_hunt *hunt = &whole.hunt;
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *base_name = g_path_get_basename(link.name);
    if (link.name[0] == '/')
        hunt_try_roots(hunt, "%s", link.name);
    else
        hunt_try_roots(hunt, "%s/%s", directory, link.name);
    hunt_try_build_id(hunt, link.id);
    /* A debug tree that was unpacked elsewhere, or reached through a .build-id link. */
    const char *in_tree = strstr(link.name, ".dwz/");
    hunt_try_debug_directories(hunt, in_tree ? in_tree : base_name);
    hunt_try_roots(hunt, DEBUG_ROOT "/%s", in_tree ? in_tree : base_name);
    hunt_try_roots(hunt, "%s/%s", directory, base_name);
    g_free(hunt_try_download(hunt, link.id, link.name));
    return hunt->found;
}
