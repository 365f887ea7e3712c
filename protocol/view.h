/* The walk options of `frames` and `stacks`: which frames to find, and how to show them. */
#pragma once

#include "protocol/parameters.h"
#include "unwind/walk.h"

/* Each is in the order of its enum, and ends with NULL. */
extern const char *const frame_method_names[];
extern const char *const symbol_level_names[];

extern const struct parameter view_parameters[];
extern const struct parameter registers_parameter[];
extern const struct parameter symbols_parameter[];

/* `start` and `count` are in frames as the client sees them, inlined calls included. */
struct view {
    struct walk_options walk;
    size_t start;
    size_t count;
    enum symbol_level symbols;
    const char *stop_at; /* Or NULL. */
};

/* `parameters` have passed the check, and must outlive the view. */
void view_init(struct view *view, const cJSON *parameters);
void view_deinit(struct view *view);

/* A C++ name matches with or without its parameters. `function` may be NULL. */
bool function_has_name(const char *function, const char *name);

enum symbol_level symbol_level_of(const cJSON *parameters);
