#include "fuzz.h"

#include <stdio.h>

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        g_autofree char *contents = NULL;
        size_t size;
        if (!g_file_get_contents(arguments[i], &contents, &size, NULL))
            return EXIT_FAILURE;
        /* With no room to spare, so that a sanitizer sees a read past the end. */
        g_autofree uint8_t *exact = g_memdup2(contents, size);
        LLVMFuzzerTestOneInput(exact, size);
    }
    printf("%d\n", count - 1);
    return EXIT_SUCCESS;
}
