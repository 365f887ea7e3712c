/* Which architecture a stub serves, and where each register lies in its reply to "g". */
#pragma once

#include "targets/remote/document.h"
#include "unwind/arch/arch.h"

struct description {
    const struct arch *arch;
    struct register_place {
        size_t offset;
        size_t size; /* 0 if the stub lacks the register. */
    } places[REGISTER_SLOTS];
};

/* Reads target.xml, which has been fetched, and fetches the files that it includes. Leaves `arch`
 * NULL if the stub names none. Fails for one that is not supported. */
bool description_read(struct description *description, const struct document *target_xml,
                      struct error *error);

/* The layout that stubs use when they describe none. */
void description_assume(struct description *description, const struct arch *arch);

/* A register that the stub marks as unavailable, or leaves out, is unknown. */
void description_decode(const struct description *description, const GString *reply,
                        struct registers *registers);
