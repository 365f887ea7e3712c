/* The DWARF expression machine, for the operations that CFI may use. */
#pragma once

#include "support/reader.h"

enum {
    CFI_EXPRESSION_MAX_STEPS = 10000,
    CFI_EXPRESSION_MAX_DEPTH = 64,
};

enum cfi_outcome {
    CFI_OK,
    CFI_UNREADABLE,       /* The value is the address that could not be read. */
    CFI_UNKNOWN_REGISTER, /* The value is the column. */
    CFI_MALFORMED,        /* Or past a cap. */
};

struct cfi_result {
    enum cfi_outcome outcome;
    uint64_t value;
};

/* The frame that an expression looks at. */
struct cfi_frame {
    struct data_format format;
    struct reader *memory;
    uint64_t load_bias;
    bool (*read_register)(const struct cfi_frame *frame, uint64_t column, uint64_t *value);
};

/* A register's rule passes the CFA, which is pushed first. The CFA's own rule passes NULL. */
struct cfi_result cfi_evaluate(struct bytes expression, const struct cfi_frame *frame,
                               const uint64_t *cfa);
