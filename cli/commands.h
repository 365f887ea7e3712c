/* The commands, and what they share. Each takes its own arguments, and returns the exit status. */
#pragma once

#include "server/service.h"
#include "support/error.h"

#include <argp.h>

#define NEVER (INT64_C(1) << 60) /* Microseconds, with room to add the time. */

enum {
    EXIT_USAGE = 2
};

typedef int command(int argument_count, char **arguments);
command command_dump, command_sample, command_run, command_serve, command_call, command_dap,
    command_fetch;

/* Prints "stackd: " and the message, as plain text whatever it holds. */
void print_message(FILE *out, const char *message);

/* The same, on stderr. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* Complains, and returns the exit status that suits the error. */
int fail_with(const struct error *error);

/* Ends the program with a usage error unless `text` is a number in range. */
int64_t parse_number(const struct argp_state *state, const char *what, const char *text,
                     int64_t minimum, int64_t maximum);

/* Likewise for a length of time, which it gives in microseconds, up to NEVER. */
int64_t parse_duration(const struct argp_state *state, const char *what, const char *text);

/* The options of a command that may run a service of its own, as an argp child. */
struct service_options {
    size_t cache_limit;
};

extern const struct argp service_argp;

void service_init_from_options(struct service *service, const struct service_options *options);

/* Flushes stdout, and turns a failure to write into a failure of the command. */
int finish_output(int status);
