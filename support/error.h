/* The one error convention: a function that can fail returns false (or NULL) and fills in the
 * caller's `struct error`. Running out of memory is not an error: GLib's allocators abort, and
 * every size that comes from input is capped before it reaches them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Name, JSON-RPC code and `data.kind`. Codes and kinds are part of the public protocol. */
#define ERROR_KINDS(X)                                                                             \
    X(PARSE, -32700, "parseError")                                                                 \
    X(INVALID_REQUEST, -32600, "invalidRequest")                                                   \
    X(METHOD_NOT_FOUND, -32601, "methodNotFound")                                                  \
    X(INVALID_PARAMS, -32602, "invalidParams")                                                     \
    X(SYSTEM, -32000, "systemError")                                                               \
    X(NO_SUCH_PROCESS, -32001, "noSuchProcess")                                                    \
    X(PERMISSION_DENIED, -32002, "permissionDenied")                                               \
    X(UNKNOWN_TARGET, -32003, "unknownTarget")                                                     \
    X(NO_SUCH_THREAD, -32004, "noSuchThread")                                                      \
    X(UNREADABLE, -32005, "unreadable")                                                            \
    X(BAD_FILE, -32006, "badFile")                                                                 \
    X(UNSUPPORTED, -32007, "unsupported")                                                          \
    X(LIMIT, -32008, "limitExceeded")                                                              \
    X(ALREADY_TRACED, -32009, "alreadyTraced")                                                     \
    X(REMOTE, -32010, "remoteFailed")

enum error_kind {
#define X(name, code, kind) ERROR_##name,
    ERROR_KINDS(X)
#undef X
};

struct error {
    enum error_kind kind;
    char message[640]; /* The cause, and the remedy where there is one. Any bytes. */
};

__attribute__((format(printf, 3, 4))) void error_format(struct error *error, enum error_kind kind,
                                                        const char *format, ...);

/* Fills in `error` and yields false, for `return FAIL(...)`. */
#define FAIL(error, ...) (error_format(error, __VA_ARGS__), false)

int error_code(enum error_kind kind);
const char *error_kind_name(enum error_kind kind);

/* ERROR_SYSTEM for a code that is not ours. */
enum error_kind error_kind_of(int64_t code);
