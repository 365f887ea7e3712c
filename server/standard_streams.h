/* Standard input and output as descriptors that an event loop can wait on. A file or a terminal is
 * reached through a pipe and a thread that copies. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct standard_streams {
    int input; /* The caller closes these two. */
    int output;
    int earlier_flags[2];
    pthread_t output_copier;
    bool has_output_copier;
};

/* False with errno set. */
bool standard_streams_init(struct standard_streams *streams);

/* After `output` has been closed. Waits until all of it has been written. */
void standard_streams_deinit(struct standard_streams *streams);
