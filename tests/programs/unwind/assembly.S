/* Hand-written functions of the form `int name(int (*callback)(void))`, for x86-64. */
    .intel_syntax noprefix
    .text

.macro function name
    .globl \name
    .type \name, @function
    .p2align 4
\name:
.endm

function without_cfi
    push rbx
    push rbp
    sub rsp, 40
    xor ebp, ebp
    mov rbx, rdi
    call rbx
    add rsp, 40
    pop rbp
    pop rbx
    ret
    .size without_cfi, . - without_cfi

/* Its CFI says that the return address is at sp, where it has put `word`. */
.macro with_wrong_cfi name, word
function \name
    .cfi_startproc
    push rbx
    push rbx
    mov rax, \word
    push rax
    call rdi
    add rsp, 16
    pop rbx
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

with_wrong_cfi wrong_cfi_on_data, 0x1234
with_wrong_cfi wrong_cfi_on_zero, 0
with_wrong_cfi wrong_cfi_on_function, rdi
with_wrong_cfi wrong_cfi_on_stale_address, "[rip + stale_address]"

/* It gives analysis nothing to go on: sp moves by an amount that is known only at run time, with no
 * frame pointer. The dead space in its frame keeps whatever earlier calls left there. */
function opaque
    mov rax, [rip + opaque_size]
    sub rsp, rax
    call rdi
    add rsp, [rip + opaque_size]
    ret
    .size opaque, . - opaque

    .data
    .globl stale_address
stale_address:
    .quad 0
opaque_size:
    .quad 4104

    .section .note.GNU-stack, "", @progbits
