/* What `dump` and `run` share in showing several processes. */
#pragma once

#include "cli/client.h"
#include "targets/process/tree.h"

#include <stdio.h>

#define PROCESS_LIST_OPENING "{\"processes\":["
#define PROCESS_LIST_CLOSING "]}\n"

/* One entry of that list: a `stacks` result, or an error. The pid and the parent may be 0. */
void print_process_json(FILE *out, const struct reply *reply, const struct tree_member *process);

/* True for a descendant that ended after it was listed, and so is simply left out. */
bool has_left_tree(const struct reply *reply, const struct tree_member *process);

/* Who is whose child, and then a blank line. Nothing for a single process. */
void print_outline(FILE *out, const GArray *members);
