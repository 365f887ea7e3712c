/* What program a stopped remote process runs: its architecture, and where its modules are. */
#pragma once

#include "targets/loader.h"
#include "targets/remote/description.h"
#include "targets/remote/page_cache.h"

/* Zero all but `memory` to start. */
struct survey {
    struct page_cache *memory;
    struct description description;
    struct document target_xml;
    struct document auxv;
    struct document program_path;
    struct document libraries;
};

void survey_deinit(struct survey *survey);

/* Queues the requests. `is_new_program` the first time, and after an exec. */
void survey_ask(struct survey *survey, bool is_new_program);

/* After the flush for a new program: sets `description`. */
bool survey_describe(struct survey *survey, struct error *error);

/* After the flush: initializes `sightings`. It costs more flights only if the stub does not list
 * the libraries or name the program. */
void survey_list_modules(struct survey *survey, struct sightings *sightings);
