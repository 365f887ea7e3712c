/* Split DWARF: finds the DIEs that a skeleton unit left in a .dwp package or a .dwo file. */
#pragma once

#include "modules/dwarf/dwarf_file.h"
#include "modules/files/file_search.h"

/* A module's .dwp file. Zero-initialize. */
struct split_package {
    struct found_file found;
    struct dwarf_file sections;
    struct section_contents index;
};

void split_package_deinit(struct split_package *package);

struct split_unit {
    char *path; /* Of its .dwo file. NULL if it is in the package. */
    struct dwarf_file file;
    Dwarf_Die die;
};

/* The .dwo name of a skeleton unit, or NULL for any other. */
const char *split_unit_name(Dwarf_Die *unit);

/* Where a skeleton is. `module_path` is as the target sees it. */
struct skeleton {
    Dwarf_Die *die;
    const struct dwarf_file *file;
    const char *module_path;
    const char *debug_path;
};

/* Loads `package` if it is needed and not loaded yet. False if no file has a unit with the
 * skeleton's id. The skeleton's file and the package must outlive the unit. */
bool split_unit_init(struct split_unit *unit, const struct skeleton *skeleton,
                     struct split_package *package, const struct file_search *search);
void split_unit_deinit(struct split_unit *unit);
