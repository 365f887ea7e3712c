/* A remote process's /proc/PID/maps, read through the stub's vFile. */
#pragma once

#include "modules/map/mapping.h"
#include "targets/remote/stub.h"

/* An array of struct region that owns their paths: those that are code or backed by a file, in
 * order and without overlaps. It is empty if the file cannot be read to its end; if a limit is the
 * cause, `faults` says so. Flushes. */
GArray *maps_file_read(struct stub *stub, struct faults *faults);
