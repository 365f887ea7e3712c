/* The threads of a stopped remote process. */
#pragma once

#include "targets/remote/document.h"
#include "targets/target.h"

/* Zero all but `stub` to start. */
struct roster {
    struct stub *stub;
    GArray *threads; /* Ids and names, as struct thread. */
    struct document document;
    size_t asked_count;
    size_t open_count;
    bool is_over;
};

void roster_deinit(struct roster *roster);

/* Queues the requests. */
void roster_ask(struct roster *roster);

/* After the flush: puts the threads in order of tid. Some stubs give names only when asked for
 * each, so those are there after one more flush. */
void roster_read(struct roster *roster);
