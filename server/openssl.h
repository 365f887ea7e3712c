/* OpenSSL, loaded on first use: linking it would slow the start of every command. Call it as
 * `openssl.SSL_new(...)`, which also works for a macro that expands to a listed function. */
#pragma once

#include "support/error.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

// clang-format off
#define OPENSSL_FUNCTIONS(X)                                                                       \
    X(ASN1_INTEGER_set_uint64) X(ASN1_TIME_set_string_X509)                                        \
    X(BIO_ctrl) X(BIO_ctrl_pending) X(BIO_free) X(BIO_new) X(BIO_read) X(BIO_s_mem) X(BIO_write)   \
    X(ERR_clear_error) X(ERR_peek_error) X(ERR_reason_error_string)                                \
    X(EVP_PKEY_Q_keygen) X(EVP_PKEY_free) X(EVP_sha256)                                            \
    X(PEM_write_bio_PrivateKey) X(PEM_write_bio_X509)                                              \
    X(SSL_CTX_check_private_key) X(SSL_CTX_ctrl) X(SSL_CTX_free) X(SSL_CTX_get0_certificate)       \
    X(SSL_CTX_load_verify_file) X(SSL_CTX_new)                                                     \
    X(SSL_CTX_set_num_tickets) X(SSL_CTX_set_verify) X(SSL_CTX_use_PrivateKey_file)                \
    X(SSL_CTX_use_certificate_chain_file)                                                          \
    X(SSL_do_handshake) X(SSL_free) X(SSL_get0_peer_certificate) X(SSL_get_error)                  \
    X(SSL_get_shutdown) X(SSL_get_verify_result) X(SSL_is_init_finished) X(SSL_new) X(SSL_read)    \
    X(SSL_set1_host) X(SSL_set_accept_state) X(SSL_set_bio) X(SSL_set_connect_state)               \
    X(SSL_shutdown) X(SSL_write) X(TLS_method)                                                     \
    X(X509_NAME_add_entry_by_txt) X(X509_digest) X(X509_free) X(X509_get_serialNumber)             \
    X(X509_get_subject_name) X(X509_getm_notAfter) X(X509_getm_notBefore) X(X509_new)              \
    X(X509_set_issuer_name) X(X509_set_pubkey) X(X509_set_version) X(X509_sign)                    \
    X(X509_verify_cert_error_string)
// clang-format on

extern struct openssl {
#define X(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses): a declaration.
    OPENSSL_FUNCTIONS(X)
#undef X
} openssl;

/* May be repeated, on one thread. */
bool openssl_load(struct error *error);

/* Why the last call failed. It clears OpenSSL's errors. */
const char *openssl_reason(void);
