#include "server/openssl.h"

#include <dlfcn.h>
#include <glib.h>

#define LIBRARY_NAME "libssl.so." G_STRINGIFY(OPENSSL_SHLIB_VERSION)

struct openssl openssl;

bool openssl_load(struct error *error) {
    void *library = dlopen(LIBRARY_NAME, RTLD_LAZY);
    if (!library)
        return FAIL(error, ERROR_SYSTEM, "TLS needs OpenSSL: %s", dlerror());
#define X(name) openssl.name = (__typeof__(name) *)dlsym(library, #name);
    OPENSSL_FUNCTIONS(X)
#undef X
    return true;
}

const char *openssl_reason(void) {
    unsigned long code = openssl.ERR_peek_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? g_strerror(ERR_GET_REASON(code))
                                                : openssl.ERR_reason_error_string(code);
    openssl.ERR_clear_error();
    return reason ? reason : "no reason was given";
}
