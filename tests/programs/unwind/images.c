/* Real C code that any compiler can build for either word size: the stb libraries. With an
 * argument, it encodes, decodes and scales pictures for ever. */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_SPRINTF_IMPLEMENTATION
#define STB_TRUETYPE_IMPLEMENTATION
#ifndef __clang_analyzer__ /* The libraries are not ours to lint. */
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <stb/stb_sprintf.h>
#include <stb/stb_truetype.h>
#include <stb/stb_vorbis.h>

enum {
    SIDE = 48
};

static unsigned char file[1 << 16];
static int file_size;

static void append(void *context, void *data, int size) {
    (void)context;
    memcpy(file + file_size, data, size);
    file_size += size;
}

/* It is apart from main, which gcc would otherwise realign on i386 in a way that libdwfl, the
 * independent answer, cannot walk. */
__attribute__((noinline)) static void work(void) {
    static unsigned char pixels[SIDE * SIDE * 3];
    for (unsigned round = 0;; round++) {
        char *text = (char *)pixels + round % 6000;
        stbsp_snprintf(text, 400, "%u %g %s", round, round * 0.37, "abc");
        snprintf(text + 400, 400, "%.200f", round / 7.0);
        file_size = 0;
        if (round % 2)
            stbi_write_png_to_func(append, NULL, SIDE, SIDE, 3, pixels, 0);
        else
            stbi_write_jpg_to_func(append, NULL, SIDE, SIDE, 3, pixels, 80);
        int width;
        int height;
        free(stbi_load_from_memory(file, file_size, &width, &height, NULL, 4));
    }
}

int main(int argument_count, char **arguments) {
    (void)arguments;
    if (argument_count > 1)
        work();
    return 0;
}
#endif
