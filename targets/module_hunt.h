/* The search for a loaded module's file. */
#pragma once

#include "targets/loaded_module.h"
#include "unwind/arch/arch.h"

/* Why a file cannot be any module of a process of that architecture; or NULL. */
const char *module_file_objection(const struct elf_image *image, const struct arch *arch);

/* It sets the module's handle. From then on, tries do nothing. */
struct module_hunt {
    struct loaded_module *module;
    struct module_cache *cache;
    const struct file_search *search;
    /* `root` is one to open `path` under: the sysroot, or FILE_OUR_ROOT. */
    bool (*accept)(struct module_hunt *hunt, const struct elf_image *image, int root,
                   const char *path);
};

void module_hunt_try(struct module_hunt *hunt, int root, const char *path);

/* Tries the user's executable, the sysroot, the path itself and the debug directories. */
void module_hunt_try_usual_places(struct module_hunt *hunt);
