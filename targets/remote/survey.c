#include "targets/remote/survey.h"

enum {
    LIKELY_DESCRIPTION_SIZE = 32 << 10,
    LIKELY_LIBRARY_LIST_SIZE = 16 << 10,
};

void survey_deinit(struct survey *survey) {
    document_deinit(&survey->target_xml);
    document_deinit(&survey->auxv);
    document_deinit(&survey->program_path);
    document_deinit(&survey->libraries);
}

void survey_ask(struct survey *survey, bool is_new_program) {
    struct stub *stub = survey->memory->stub;
    if (is_new_program) {
        document_ask(&survey->target_xml, stub, "features", "target.xml", LIKELY_DESCRIPTION_SIZE);
        document_ask(&survey->auxv, stub, "auxv", "", 0);
        document_ask(&survey->program_path, stub, "exec-file", "", 0);
    }
    document_ask(&survey->libraries, stub, "libraries-svr4", "", LIKELY_LIBRARY_LIST_SIZE);
}

static struct loader loader_of(const struct survey *survey, const struct arch *arch) {
    const GString *auxv = survey->auxv.text;
    return (struct loader){
        &survey->memory->reader, arch->format, {(uint8_t *)auxv->str, auxv->len}};
}

static bool runs_program_for(struct survey *survey, const struct arch *arch) {
    struct loader loader = loader_of(survey, arch);
    uint64_t address = loader_program_address(&loader);
    uint64_t load_bias;
    struct elf_image *headers =
        address ? loader_read_headers(loader.memory, address, &load_bias) : NULL;
    bool is_match = headers && arch_for_elf(headers->machine, headers->format) == arch;
    elf_image_destroy(headers);
    return is_match;
}

bool survey_describe(struct survey *survey, struct error *error) {
    struct description *description = &survey->description;
    if (!description_read(description, &survey->target_xml, error))
        return false;
    /* A description does not give the byte order. */
    for (const struct arch *const *arch = architectures; *arch; arch++) {
        const struct arch *named = description->arch;
        if (!named && runs_program_for(survey, *arch))
            description_assume(description, *arch);
        else if (named && *arch != named && (*arch)->stub.names == named->stub.names &&
                 runs_program_for(survey, *arch))
            description->arch = *arch;
    }
    return description->arch ||
           FAIL(error, ERROR_UNSUPPORTED,
                "the stub at %s runs a program whose architecture is unknown or not supported",
                survey->memory->stub->link.address);
}

/* A shared library is linked at 0, so its load bias is the address of its header. */
static void on_library(void *sightings, const char *name, const char **attributes,
                       const char *text) {
    if (!text && strcmp(name, "library") == 0)
        sightings_add(sightings, attribute_number(attributes, "l_addr", 0),
                      attribute_bytes(attributes, "name"), ROLE_LIBRARY);
}

void survey_list_modules(struct survey *survey, struct sightings *sightings) {
    struct loader loader = loader_of(survey, survey->description.arch);
    GString *path = survey->program_path.text;
    /* gdbserver 16 gives the link itself if the program has been deleted. */
    if (path->len == 0 || g_pattern_match_simple("/proc/*/exe", path->str)) {
        g_autofree char *given = loader_program_path(&loader);
        g_string_assign(path, given);
    }
    if (g_str_has_suffix(path->str, DELETED_MARK))
        g_string_truncate(path, strlen(path->str) - strlen(DELETED_MARK));
    sightings_init(sightings, &loader, path->str);
    if (survey->libraries.is_whole)
        document_parse(&survey->libraries, on_library, sightings);
    else
        sightings_add_link_maps(sightings, &loader);
    sightings_add_loader(sightings, &loader);
}
