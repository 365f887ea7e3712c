#include "server/tls.h"

#include "server/openssl.h"

#define FINGERPRINT_PREFIX "sha256:"

enum {
    RECORD_SIZE = 16 << 10
};

struct tls_identity {
    SSL_CTX *context;
    char fingerprint[FINGERPRINT_SIZE];
};

struct tls {
    SSL *ssl;
    BIO *incoming; /* These belong to `ssl`. */
    BIO *outgoing;
    GString *output;
    char expected_fingerprint[FINGERPRINT_SIZE];
    bool is_ready;
};

static void take_fingerprint(const X509 *certificate, char fingerprint[FINGERPRINT_SIZE]) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (certificate)
        openssl.X509_digest(certificate, openssl.EVP_sha256(), digest, &size);
    char *next = g_stpcpy(fingerprint, FINGERPRINT_PREFIX);
    for (size_t i = 0; i < size; i++)
        next += snprintf(next, sizeof "ff", "%02x", digest[i]);
}

bool tls_parse_fingerprint(const char *text, char fingerprint[FINGERPRINT_SIZE]) {
    g_autofree char *lower = g_strstrip(g_ascii_strdown(text, -1));
    const char *digest = strchr(lower, '=')                            ? strchr(lower, '=') + 1
                         : g_str_has_prefix(lower, FINGERPRINT_PREFIX) ? strchr(lower, ':') + 1
                                                                       : lower;
    g_autoptr(GString) whole = g_string_new(digest);
    g_string_replace(whole, ":", "", 0);
    bool is_hex = strspn(whole->str, "0123456789abcdef") == whole->len;
    g_string_prepend(whole, FINGERPRINT_PREFIX);
    return g_strlcpy(fingerprint, whole->str, FINGERPRINT_SIZE) == FINGERPRINT_SIZE - 1 && is_hex;
}

static SSL_CTX *context_create(struct error *error) {
    if (!openssl_load(error))
        return NULL;
    SSL_CTX *context = openssl.SSL_CTX_new(openssl.TLS_method());
    if (!context) {
        error_format(error, ERROR_SYSTEM, "cannot set up TLS: %s", openssl_reason());
        return NULL;
    }
    openssl.SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    openssl.SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static bool load_identity(SSL_CTX *context, const char *certificate_file, const char *key_file,
                          struct error *error) {
    if (openssl.SSL_CTX_use_certificate_chain_file(context, certificate_file) != 1)
        return FAIL(error, ERROR_BAD_FILE, "cannot use %s as a PEM certificate: %s",
                    certificate_file, openssl_reason());
    if (openssl.SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1 ||
        openssl.SSL_CTX_check_private_key(context) != 1)
        return FAIL(error, ERROR_BAD_FILE, "cannot use %s as that certificate's PEM key: %s",
                    key_file, openssl_reason());
    return true;
}

struct tls_identity *tls_identity_create(const char *certificate_file, const char *key_file,
                                         struct error *error) {
    SSL_CTX *context = context_create(error);
    if (!context)
        return NULL;
    struct tls_identity *identity = g_new(struct tls_identity, 1);
    identity->context = context;
    if (load_identity(context, certificate_file, key_file, error))
        take_fingerprint(openssl.SSL_CTX_get0_certificate(context), identity->fingerprint);
    else
        g_clear_pointer(&identity, tls_identity_destroy);
    return identity;
}

void tls_identity_destroy(struct tls_identity *identity) {
    openssl.SSL_CTX_free(identity->context);
    g_free(identity);
}

const char *tls_identity_fingerprint(const struct tls_identity *identity) {
    return identity->fingerprint;
}

/* Clients pin it, so neither its name nor its dates mean anything. */
static bool sign_own_certificate(X509 *certificate, EVP_PKEY *key) {
    X509_NAME *name = openssl.X509_get_subject_name(certificate);
    return openssl.X509_set_version(certificate, X509_VERSION_3) &&
           openssl.ASN1_INTEGER_set_uint64(openssl.X509_get_serialNumber(certificate),
                                           g_get_real_time()) &&
           openssl.ASN1_TIME_set_string_X509(openssl.X509_getm_notBefore(certificate),
                                             "20000101000000Z") &&
           openssl.ASN1_TIME_set_string_X509(openssl.X509_getm_notAfter(certificate),
                                             "99991231235959Z") &&
           openssl.X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                              (const unsigned char *)"stackd", -1, -1, 0) &&
           openssl.X509_set_issuer_name(certificate, name) &&
           openssl.X509_set_pubkey(certificate, key) &&
           openssl.X509_sign(certificate, key, openssl.EVP_sha256());
}

char *tls_generate_identity(struct error *error) {
    if (!openssl_load(error))
        return NULL;
    EVP_PKEY *key = openssl.EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    X509 *certificate = openssl.X509_new();
    BIO *memory = openssl.BIO_new(openssl.BIO_s_mem());
    char *text = NULL;
    if (key && sign_own_certificate(certificate, key) &&
        openssl.PEM_write_bio_X509(memory, certificate) &&
        openssl.PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL)) {
        long size = openssl.BIO_get_mem_data(memory, &text);
        text = g_strndup(text, size);
    } else {
        error_format(error, ERROR_SYSTEM, "cannot make a certificate: %s", openssl_reason());
    }
    openssl.BIO_free(memory);
    openssl.X509_free(certificate);
    openssl.EVP_PKEY_free(key);
    return text;
}

static struct tls *tls_create(SSL_CTX *context) {
    struct tls *tls = g_new(struct tls, 1);
    *tls = (struct tls){openssl.SSL_new(context), openssl.BIO_new(openssl.BIO_s_mem()),
                        openssl.BIO_new(openssl.BIO_s_mem())};
    if (!tls->ssl || !tls->incoming || !tls->outgoing)
        g_error("out of memory");
    openssl.SSL_set_bio(tls->ssl, tls->incoming, tls->outgoing);
    return tls;
}

struct tls *tls_create_server(const struct tls_identity *identity) {
    struct tls *tls = tls_create(identity->context);
    openssl.SSL_set_accept_state(tls->ssl);
    return tls;
}

struct tls *tls_create_client(const char *host, const char *fingerprint, const char *ca_file,
                              struct error *error) {
    SSL_CTX *context = context_create(error);
    if (!context)
        return NULL;
    if (ca_file || !*fingerprint)
        openssl.SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    struct tls *tls = tls_create(context);
    g_strlcpy(tls->expected_fingerprint, fingerprint, FINGERPRINT_SIZE);
    if (!ca_file || (openssl.SSL_CTX_load_verify_file(context, ca_file) == 1 &&
                     openssl.SSL_set1_host(tls->ssl, host) == 1)) {
        openssl.SSL_set_connect_state(tls->ssl);
        openssl.SSL_do_handshake(tls->ssl);
    } else {
        error_format(error, ERROR_BAD_FILE, "cannot use %s as PEM certificates of authorities: %s",
                     ca_file, openssl_reason());
        g_clear_pointer(&tls, tls_destroy);
    }
    openssl.SSL_CTX_free(context);
    return tls;
}

void tls_destroy(struct tls *tls) {
    openssl.SSL_free(tls->ssl);
    if (tls->output)
        g_string_free(tls->output, true);
    g_free(tls);
}

static bool check_fingerprint(const struct tls *tls, struct error *error) {
    char fingerprint[FINGERPRINT_SIZE];
    take_fingerprint(openssl.SSL_get0_peer_certificate(tls->ssl), fingerprint);
    return !*tls->expected_fingerprint || strcmp(fingerprint, tls->expected_fingerprint) == 0 ||
           FAIL(error, ERROR_PERMISSION_DENIED,
                "the server's certificate has another fingerprint, %s, so the token was not sent",
                fingerprint);
}

static bool explain_failure(struct tls *tls, struct error *error) {
    tls->is_ready = false;
    int code = ERR_GET_REASON(openssl.ERR_peek_error());
    const char *reason = openssl_reason();
    if (code == SSL_R_CERTIFICATE_VERIFY_FAILED)
        return FAIL(error, ERROR_PERMISSION_DENIED,
                    "the server's certificate is not trusted (%s), so the token was not sent",
                    openssl.X509_verify_cert_error_string(openssl.SSL_get_verify_result(tls->ssl)));
    if (code == SSL_R_WRONG_VERSION_NUMBER)
        return FAIL(error, ERROR_SYSTEM,
                    "the server does not speak TLS; on loopback, stackd does so only with --tls");
    return FAIL(error, ERROR_SYSTEM, "TLS failed: %s", reason);
}

bool tls_receive(struct tls *tls, const char *data, size_t size, GString *plain,
                 struct error *error) {
    openssl.ERR_clear_error();
    openssl.BIO_write(tls->incoming, data, (int)size);
    int count;
    do {
        size_t length = plain->len;
        g_string_set_size(plain, length + RECORD_SIZE);
        count = openssl.SSL_read(tls->ssl, plain->str + length, RECORD_SIZE);
        g_string_truncate(plain, length + MAX(count, 0));
    } while (count > 0);
    int outcome = openssl.SSL_get_error(tls->ssl, count);
    if (outcome != SSL_ERROR_WANT_READ && outcome != SSL_ERROR_ZERO_RETURN)
        return explain_failure(tls, error);
    if (tls->is_ready || !openssl.SSL_is_init_finished(tls->ssl))
        return true;
    return tls->is_ready = check_fingerprint(tls, error);
}

bool tls_is_ready(const struct tls *tls) {
    return tls->is_ready;
}

bool tls_has_peer_finished(const struct tls *tls) {
    return openssl.SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN;
}

static void gather_output(struct tls *tls) {
    int size = (int)openssl.BIO_ctrl_pending(tls->outgoing);
    if (size == 0)
        return;
    if (!tls->output)
        tls->output = g_string_new(NULL);
    size_t length = tls->output->len;
    g_string_set_size(tls->output, length + size);
    openssl.BIO_read(tls->outgoing, tls->output->str + length, size);
}

void tls_send(struct tls *tls, const char *data, size_t size) {
    for (size_t done = 0; tls->is_ready && done < size; done += RECORD_SIZE) {
        tls->is_ready = openssl.SSL_write(tls->ssl, data + done, MIN(size - done, RECORD_SIZE)) > 0;
        gather_output(tls);
    }
}

void tls_finish(struct tls *tls) {
    if (tls->is_ready)
        openssl.SSL_shutdown(tls->ssl);
    tls->is_ready = false;
}

GString *tls_take_output(struct tls *tls) {
    gather_output(tls);
    return g_steal_pointer(&tls->output);
}
