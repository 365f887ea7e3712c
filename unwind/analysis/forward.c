#include "unwind/analysis/forward.h"

#include "unwind/analysis/explorer.h"

enum {
    MAX_INSTRUCTIONS = 8000
};

static bool is_misaligned(const struct path *path, struct value exit_sp) {
    const struct call_convention *calls = &path->machine.arch->calls;
    return values_related(exit_sp, path->last_call_sp) &&
           (exit_sp.offset + calls->return_address_size - path->last_call_sp.offset) %
                   calls->alignment !=
               0;
}

bool analyse_forward(const struct code *code, uint64_t address, struct layout *layout,
                     unsigned *doubt) {
    SCOPED_EXPLORER explorer;
    explorer_init(&explorer, code, address, (struct explorer_options){MAX_INSTRUCTIONS});
    *doubt = UINT_MAX;
    while (explorer_next(&explorer) && explorer.path->doubt < *doubt) {
        struct machine at_exit;
        if (!explorer_is_at_exit(&explorer, &at_exit))
            continue;
        const struct path *path = explorer.path;
        struct layout found;
        layout_before_exit(&found, &at_exit);
        if (!layout_is_known(&found) || path_has_overrun(path, machine_sp(&at_exit)))
            continue;
        /* Go and some assembly do not align the stack, so that only makes an exit less likely. */
        unsigned exit_doubt = path->doubt + is_computed_jump(&explorer.instruction) +
                              is_misaligned(path, machine_sp(&at_exit)) * 2 * DOUBT_GUESS;
        if (exit_doubt < *doubt) {
            *doubt = exit_doubt;
            *layout = found;
        }
    }
    return *doubt != UINT_MAX;
}
