/* Linux's /proc/PID/maps, whether it is read here or comes through a stub. */
#pragma once

#include "modules/map/mapping.h"

/* Appends the regions that are code or backed by a file. `text` is overwritten. */
void maps_text_parse(char *text, GArray *regions);
