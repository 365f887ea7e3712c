/* What a walk must know about Go, whose tables say nothing of where its stacks begin. */
#pragma once

#include "unwind/site.h"

bool code_is_go(const struct code *code);

/* For a frame that has made a call. It needs the module's symbols. */
enum stack_base go_stack_base(const struct code *code, uint64_t elf_address);
