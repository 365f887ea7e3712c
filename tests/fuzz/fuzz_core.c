/* A core file's headers and notes. */
#include "fuzz.h"
#include "support/scoped.h"
#include "targets/core/core_notes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SCOPED_DESCRIPTOR descriptor = file_with((struct bytes){data, size});
    g_autofree char *path = path_of(descriptor);
    g_autofree struct core_file *file = g_new0(struct core_file, 1);
    struct error error;
    const struct arch *arch =
        core_file_open(file, path, &error) ? arch_for_elf(file->machine, file->format) : NULL;
    struct core_notes notes = {0};
    if (arch)
        core_notes_init(&notes, file, arch);
    for (size_t i = 0; arch && i < notes.threads->len; i++) {
        uint8_t stack[64];
        const struct core_thread *thread = &g_array_index(notes.threads, struct core_thread, i);
        g_assert(core_file_read_memory(file, thread->registers.values[arch->sp_slot], stack,
                                       sizeof stack) <= sizeof stack);
    }
    core_notes_deinit(&notes);
    core_file_close(file);
    return 0;
}
