/* TLS 1.3 as a filter that does no I/O, for the server's event loop and for clients alike. */
#pragma once

#include "support/error.h"

#include <glib.h>

enum {
    FINGERPRINT_SIZE = sizeof "sha256:" + 64,
    TLS_FIRST_BYTE = 0x16, /* Of every handshake. */
};

/* A server's certificate and key. */
struct tls_identity;

/* Both files are PEM, and may be one and the same. */
struct tls_identity *tls_identity_create(const char *certificate_file, const char *key_file,
                                         struct error *error);
void tls_identity_destroy(struct tls_identity *identity);

/* A new key and a certificate that it signed, as PEM. The caller frees it. */
char *tls_generate_identity(struct error *error);

/* "sha256:" and the certificate's digest, in lower-case hex. */
const char *tls_identity_fingerprint(const struct tls_identity *identity);

/* Also takes what `openssl x509 -fingerprint -sha256` prints, and the bare digest. */
bool tls_parse_fingerprint(const char *text, char fingerprint[FINGERPRINT_SIZE]);

/* One end of a connection. */
struct tls;

struct tls *tls_create_server(const struct tls_identity *identity);

/* The server must pass each check that is given; an empty `fingerprint` and a NULL `ca_file` are
 * not. Its certificate must name `host` only for the second. */
struct tls *tls_create_client(const char *host, const char *fingerprint, const char *ca_file,
                              struct error *error);
void tls_destroy(struct tls *tls);

/* Takes bytes from the peer, and appends whatever they complete to `plain`. A failure is final. */
bool tls_receive(struct tls *tls, const char *data, size_t size, GString *plain,
                 struct error *error);

/* The handshake is over and, for a client, the server has passed. Until then nothing is sent. */
bool tls_is_ready(const struct tls *tls);
bool tls_has_peer_finished(const struct tls *tls);

void tls_send(struct tls *tls, const char *data, size_t size);

/* Tells the peer that nothing follows. May be repeated. */
void tls_finish(struct tls *tls);

/* What any of the above left to be written to the peer, or NULL. The caller frees it. */
GString *tls_take_output(struct tls *tls);
