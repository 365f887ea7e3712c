/* The source of a remote process's address map. Its regions are the code segments of the modules
 * that the loader lists, and, where those are not enough, the code in the process's maps file.
 * Where the map asks outside a hold, the source takes one of its own. */
#pragma once

#include "targets/remote/remote_module.h"
#include "targets/remote/run_control.h"
#include "targets/remote/survey.h"

struct remote_map {
    struct map_source source;
    struct reader memory;
    struct target *target;
    struct run_control *control;
    struct module_cache *cache;
    struct survey survey;
    GPtrArray *modules;   /* In order of address. */
    GArray *mapped;       /* The regions of the maps file. NULL unless it was read in this stop. */
    struct faults faults; /* Of the list as a whole, in this stop. */
    uint64_t last_serial;
    uint64_t surveyed_run; /* The control's `run_count` when the survey was made, */
    uint64_t listed_run;   /* and when the modules were listed. */
};

void remote_map_init(struct remote_map *map, struct target *target, struct run_control *control,
                     struct module_cache *cache);
void remote_map_deinit(struct remote_map *map);

/* The rest need a hold. These three are the steps of bringing the map up to date, apart so that
 * other requests can share their flights. They do nothing unless the process has run since. */
void remote_map_ask(struct remote_map *map);
bool remote_map_describe(struct remote_map *map, struct error *error); /* Sets the target's arch. */
void remote_map_update(struct remote_map *map);

/* Takes in the code that only the maps file shows: JIT code, and modules that the loader does not
 * list. False if the file has nothing, or has been read in this stop already. */
bool remote_map_widen(struct remote_map *map);

/* Notes that a walk is likely to need the module whose code is at an address, if there is one. */
void remote_map_want(struct remote_map *map, uint64_t runtime_address);

/* Finds or fetches the images of those modules, all at once. */
void remote_map_seek(struct remote_map *map);
