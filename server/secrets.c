#include "server/secrets.h"

#include "support/file.h"
#include "support/scoped.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

#define OPEN_TO_OTHERS "%s is a secret, but is open to other users; give it mode 600"

enum {
    MIN_TOKEN_LENGTH = 16,
    MAX_TOKEN_LENGTH = 256,
    MAX_TOKEN_FILE_SIZE = 4096,
    DIGEST_SIZE = 32,
};

static char *default_path(const char *name) {
    return g_build_filename(g_get_user_config_dir(), "stackd", name, NULL);
}

char *token_default_path(void) {
    return default_path("token");
}

/* The file appears whole or not at all, and of two servers that start together one wins. */
static bool write_once(const char *path, const char *contents) {
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    SCOPED_DESCRIPTOR file =
        g_mkdir_with_parents(directory, S_IRWXU) == 0 ? mkostemp(draft, O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool ok = file_write_all(file, contents, strlen(contents)) && fsync(file) == 0 &&
              (link(draft, path) == 0 || errno == EEXIST);
    unlink(draft);
    return ok;
}

static bool ensure_exists(const char *path, char *(*generate)(struct error *),
                          struct error *error) {
    if (access(path, F_OK) == 0)
        return true;
    g_autofree char *contents = generate(error);
    return contents && (write_once(path, contents) ||
                        FAIL(error, ERROR_BAD_FILE, "cannot make %s: %s", path, g_strerror(errno)));
}

static bool is_trusted_owner(uid_t owner) {
    g_autofree char *text = g_strdup_printf("%u", owner);
    return owner == geteuid() || owner == 0 || g_strcmp0(g_getenv("SUDO_UID"), text) == 0;
}

/* A pipe will do, so that a token can come from a password manager. */
static int open_private(const char *path, bool checks_owner, struct error *error) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0)
        error_format(error, ERROR_BAD_FILE, "cannot read %s: %s", path, g_strerror(errno));
    else if (S_ISDIR(status.st_mode))
        error_format(error, ERROR_BAD_FILE, "cannot read %s: %s", path, g_strerror(EISDIR));
    else if (status.st_mode & (S_IRWXG | S_IRWXO))
        error_format(error, ERROR_BAD_FILE, OPEN_TO_OTHERS, path);
    else if (checks_owner && !is_trusted_owner(status.st_uid))
        error_format(error, ERROR_BAD_FILE, "%s is a secret, but belongs to another user (uid %u)",
                     path, status.st_uid);
    else
        return file;
    scoped_close(&file);
    return -1;
}

static char *read_token(const char *path, bool checks_owner, struct error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    int file = open_private(path, checks_owner, error);
    if (file < 0)
        return NULL;
    char text[MAX_TOKEN_FILE_SIZE + 1] = "";
    FILE *stream = fdopen(file, "r");
    if (!stream)
        g_error("out of memory");
    size_t size = fread(text, 1, MAX_TOKEN_FILE_SIZE, stream);
    fclose(stream);
    bool is_text = strlen(text) == size && size < MAX_TOKEN_FILE_SIZE;
    char *token = text + (g_str_has_prefix(text, byte_order_mark) ? strlen(byte_order_mark) : 0);
    size_t length = 0;
    for (g_strstrip(token); g_ascii_isgraph(token[length]);)
        length++;
    if (is_text && !token[length] && length >= MIN_TOKEN_LENGTH && length <= MAX_TOKEN_LENGTH)
        return g_strdup(token);
    error_format(error, ERROR_BAD_FILE,
                 "%s must hold only a token: one word of %d to %d ASCII characters", path,
                 MIN_TOKEN_LENGTH, MAX_TOKEN_LENGTH);
    return NULL;
}

char *token_read(const char *path, struct error *error) {
    return read_token(path, false, error);
}

static char *generate_token(struct error *error) {
    uint8_t noise[DIGEST_SIZE];
    if (getentropy(noise, sizeof noise) != 0) {
        error_format(error, ERROR_SYSTEM, "cannot make a token: %s", g_strerror(errno));
        return NULL;
    }
    g_autofree char *hex = g_compute_checksum_for_data(G_CHECKSUM_SHA256, noise, sizeof noise);
    return g_strconcat(hex, "\n", NULL);
}

char *token_read_or_generate(const char *path, struct error *error) {
    return ensure_exists(path, generate_token, error) ? read_token(path, true, error) : NULL;
}

/* Digests have one length, so the token's own stays hidden too. */
bool token_matches(const char *token, const char *given) {
    g_autofree char *ours = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
    g_autofree char *theirs = g_compute_checksum_for_string(G_CHECKSUM_SHA256, given, -1);
    volatile char difference = 0;
    for (size_t i = 0; i < 2 * (size_t)DIGEST_SIZE; i++)
        difference |= ours[i] ^ theirs[i];
    return difference == 0;
}

struct tls_identity *own_identity_create(struct error *error) {
    g_autofree char *path = default_path("server.pem");
    SCOPED_DESCRIPTOR file =
        ensure_exists(path, tls_generate_identity, error) ? open_private(path, true, error) : -1;
    return file >= 0 ? tls_identity_create(path, path, error) : NULL;
}

/* Whoever has the key can pose as the server, and be sent the token. A group may have it, since
 * that is how Debian shares keys among servers. */
struct tls_identity *given_identity_create(const char *certificate_file, const char *key_file,
                                           struct error *error) {
    struct tls_identity *identity = tls_identity_create(certificate_file, key_file, error);
    struct stat status;
    if (identity && stat(key_file, &status) == 0 && status.st_mode & S_IRWXO) {
        error_format(error, ERROR_BAD_FILE, OPEN_TO_OTHERS, key_file);
        g_clear_pointer(&identity, tls_identity_destroy);
    }
    return identity;
}
