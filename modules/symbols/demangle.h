/* From linker names to the names in the source. Free every result with g_free. */
#pragma once

#include <stdbool.h>

/* A C++ or Rust name, or NULL if `name` is neither. A very long one is cut, and ends in "...". */
char *demangle(const char *name);

/* Whether `name` has the form that GNAT gives to a name which needs demangling. */
bool may_be_ada(const char *name);

/* An Ada name, or NULL. It cannot be told from a C name, so the caller must know. */
char *demangle_ada(const char *name);

/* Without "@VERSION", and without the suffixes that mark a compiler's copy or part of a function,
 * such as ".cold" and ".constprop.0". */
char *symbol_base_name(const char *name);
