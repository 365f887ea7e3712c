/* A `stacks` result as text for people. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* Threads with the same stack are shown once, and recursion is folded. */
void print_stacks(FILE *out, const GString *result, bool is_coloured);
