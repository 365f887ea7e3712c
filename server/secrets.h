/* The private files behind TCP: the token, and the server's own certificate. */
#pragma once

#include "server/tls.h"

/* Where a token is kept unless a file is named. The caller frees it. */
char *token_default_path(void);

/* Refuses a file that is open to others. The caller frees the token. */
char *token_read(const char *path, struct error *error);

/* For a server: it makes the file if there is none, and refuses one that another user made. */
char *token_read_or_generate(const char *path, struct error *error);

/* Takes the same time wherever the two differ. */
bool token_matches(const char *token, const char *given);

/* The certificate that is made at first use, and kept so that clients can pin it. */
struct tls_identity *own_identity_create(struct error *error);

/* As tls_identity_create, but it refuses a key that is open to every user. */
struct tls_identity *given_identity_create(const char *certificate_file, const char *key_file,
                                           struct error *error);
