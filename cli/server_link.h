/* A client's connection to a server: a Unix socket, or TCP with or without TLS. */
#pragma once

#include "server/tls.h"

#include <argp.h>

/* Without an option of its own, `--token SECRET` would pass for a short `--token-file`. */
#define NO_TOKEN_ARGUMENT "other users can read a command line; put the token in a --token-file"

struct link_options {
    const char *address; /* NULL means the default socket. */
    const char *token_file;
    const char *ca_file;
    char fingerprint[FINGERPRINT_SIZE];
};

/* --server and what goes with it, as an argp child. */
extern const struct argp link_argp;

/* What follows "unix:", in any letter case; or NULL for any other address. */
const char *unix_path(const char *address);

struct server_link;

/* Over TCP, it succeeds only if the server is fit to be told the token, and then sets `token`,
 * which the caller sends first and frees. */
struct server_link *server_link_create(const struct link_options *options, char **token,
                                       struct error *error);
void server_link_destroy(struct server_link *link);

/* The next line that is no notification. It is empty if the connection is lost. */
GString *server_link_ask(struct server_link *link, GString *request);
