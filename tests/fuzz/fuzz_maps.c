/* The lines of a maps file, or of a perf map. The perf map grows in two steps. */
#include "fuzz.h"
#include "modules/symbols/perf_map.h"
#include "support/scoped.h"
#include "targets/maps_text.h"

static void read_as_maps(struct bytes input) {
    g_autofree char *text = g_strndup((const char *)input.data, input.size);
    g_autoptr(GArray) regions = g_array_new(false, false, sizeof(struct region));
    maps_text_parse(text, regions);
    for (size_t i = 0; i < regions->len; i++)
        g_free(g_array_index(regions, struct region, i).path);
}

static void read_as_perf_map(struct bytes input) {
    struct perf_map grown = {0};
    struct perf_map whole = {0};
    size_t half = input.size / 2;
    SCOPED_DESCRIPTOR file = file_with((struct bytes){input.data, half});
    perf_map_update(&grown, file);
    g_assert(write(file, input.data + half, input.size - half) == (ssize_t)(input.size - half));
    perf_map_update(&grown, file);
    perf_map_update(&whole, file);
    for (uint64_t address = 0; address < 0x1000; address += 0x3f)
        g_assert_cmpstr(perf_map_find(&grown, address), ==, perf_map_find(&whole, address));
    perf_map_deinit(&grown);
    perf_map_deinit(&whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 0) {
        read_as_maps((struct bytes){data, size});
        read_as_perf_map((struct bytes){data, size});
    }
    return 0;
}
