#include "unwind/arch/x86.h"

enum {
    OPCODE_JUMP = 0xe9,
    OPCODE_ESCAPE = 0x0f,
    OPCODE_BRANCH = 0x80, /* After the escape, with the condition in the low four bits. */
    JUMP_SIZE = 5,
};

/* Only the long forms: a jump into another section is never short. */
size_t x86_find_jump(struct bytes code, uint64_t code_address, uint64_t target) {
    for (size_t at = 1; at + JUMP_SIZE <= code.size; at++) {
        uint32_t displacement;
        memcpy(&displacement, code.data + at + 1, sizeof displacement);
        if (le32toh(displacement) != (uint32_t)(target - code_address - at - JUMP_SIZE))
            continue;
        if (code.data[at] == OPCODE_JUMP)
            return at;
        if (code.data[at - 1] == OPCODE_ESCAPE && (code.data[at] & 0xf0) == OPCODE_BRANCH)
            return at - 1;
    }
    return code.size;
}
