#include "server/dap/outlet.h"

#include <poll.h>
#include <unistd.h>

enum {
    READ_SIZE = 32 << 10,
    MAX_DRAINING_READS = 64, /* More than a stream holds. A child of the program may write on. */
};

static size_t partial_character_size(const char *text, size_t size) {
    const char *last = g_utf8_find_prev_char(text, text + size);
    size_t rest = last ? text + size - last : 0;
    return rest > 0 && rest < 4 && g_utf8_get_char_validated(last, (gssize)rest) == (gunichar)-2
               ? rest
               : 0;
}

void outlet_forward(struct outlet *outlet, struct wire *wire) {
    char buffer[sizeof outlet->partial + READ_SIZE];
    char *free_space = mempcpy(buffer, outlet->partial, outlet->partial_size);
    ssize_t count = TEMP_FAILURE_RETRY(read(outlet->descriptor, free_space, READ_SIZE));
    size_t size = outlet->partial_size + MAX(count, 0);
    outlet->partial_size = count > 0 ? partial_character_size(buffer, size) : 0;
    size -= outlet->partial_size;
    memcpy(outlet->partial, buffer + size, outlet->partial_size);
    if (size > 0) {
        g_autofree char *text = g_utf8_make_valid(buffer, (gssize)size);
        wire_output(wire, outlet->category, text);
    }
    if (count <= 0) {
        close(outlet->descriptor);
        outlet->descriptor = -1;
    }
}

void outlet_drain(struct outlet *outlet, struct wire *wire) {
    for (int i = 0;
         i < MAX_DRAINING_READS && poll(&(struct pollfd){outlet->descriptor, POLLIN}, 1, 0) > 0;
         i++)
        outlet_forward(outlet, wire);
}
