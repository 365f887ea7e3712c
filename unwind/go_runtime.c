#include "unwind/go_runtime.h"

#include "modules/symbols/demangle.h"

static const struct {
    const char *function;
    enum stack_base base;
} bases[] = {
    {"runtime.rt0_go", BASE_OF_THREAD},     {"runtime.mstart", BASE_OF_THREAD},
    {"runtime.mcall", BASE_OF_THREAD}, /* The scheduler, which has left its goroutine for good. */
    {"runtime.morestack", BASE_OF_DETOUR},  {"runtime.systemstack", BASE_OF_DETOUR},
    {"runtime.asmcgocall", BASE_OF_DETOUR}, {"runtime.nanotime1", BASE_OF_DETOUR},
    {"runtime.walltime", BASE_OF_DETOUR},   {"time.now", BASE_OF_DETOUR},
};

bool code_is_go(const struct code *code) {
    const struct elf_image *image = code_image(code);
    return image && elf_image_section(image, ".go.buildinfo");
}

enum stack_base go_stack_base(const struct code *code, uint64_t elf_address) {
    uint64_t start;
    g_autofree char *symbol = module_symbol(code->mapping->module, elf_address, &start);
    g_autofree char *name = symbol ? symbol_base_name(symbol) : NULL;
    for (size_t i = 0; name && i < G_N_ELEMENTS(bases); i++) {
        if (strcmp(name, bases[i].function) == 0)
            return bases[i].base;
    }
    return BASE_NONE;
}
