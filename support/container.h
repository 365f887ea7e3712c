/* From a pointer to a member, to the struct that holds it. */
#pragma once

#include <stddef.h>

#define CONTAINER_OF(pointer, type, member) ((type *)(((char *)(pointer)) - offsetof(type, member)))
