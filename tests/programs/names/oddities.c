/* Functions that compilers and linkers split, copy, alias, fold and discard. The argument names
 * the one to wait in. Link it with chain.c. */
#include "chain.h"

#include <string.h>

/* Once discarded, its DWARF says that it runs from address 0 over all the live code. */
#define TIMES_8(code) code code code code code code code code
void discarded(void) {
    TIMES_8(TIMES_8(TIMES_8(middle(); __asm__ volatile(".fill 32, 1, 0x90");)))
}

static CALLED __attribute__((cold)) void complain(void) {
    chain_sink++;
}

CALLED void with_cold_part(int count) {
    if (count > 1) {
        complain();
        middle(); // @with_cold_part
    }
    chain_sink++;
}

static CALLED void specialized(int amount, const int *unused) {
    (void)unused;
    middle(); // @specialized
    chain_sink += amount;
}

CALLED void internal(void) __asm__("__internal_name");
void internal(void) {
    middle(); // @public_name
}
void public_name(void) __attribute__((weak, alias("__internal_name")));
void underscored(void) __asm__("_name") __attribute__((alias("__internal_name")));
static void local(void) __attribute__((used, alias("__internal_name")));

void twin_that_is_kept(void) {
    __asm__ volatile("nop; nop"); // @twin_that_is_kept
}

void lost_twin(void) {
    __asm__ volatile("nop; nop");
}

int main(int count, char **arguments) {
    const char *name = arguments[count - 1];
    if (strcmp(name, "with_cold_part") == 0)
        with_cold_part(count);
    else if (strcmp(name, "specialized") == 0)
        specialized(3, &count);
    else
        public_name();
    return chain_sink == 1;
}
