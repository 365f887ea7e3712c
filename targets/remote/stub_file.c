#include "targets/remote/stub_file.h"

#include <inttypes.h>

void stub_file_ask_open(struct stub *stub, const char *path, reply_handler *handler,
                        void *context) {
    g_autofree char *name = bytes_to_hex((struct bytes){(const uint8_t *)path, strlen(path)});
    link_ask(&stub->link, handler, context, 0, "vFile:open:%s,0,0", name);
}

void stub_file_ask_read(struct stub *stub, uint64_t descriptor, uint64_t file_offset, size_t size,
                        reply_handler *handler, void *context, uint64_t argument) {
    link_ask(&stub->link, handler, context, argument, "vFile:pread:%" PRIx64 ",%zx,%" PRIx64,
             descriptor, size, file_offset);
}

void stub_file_ask_close(struct stub *stub, uint64_t descriptor) {
    link_ask(&stub->link, NULL, NULL, 0, "vFile:close:%" PRIx64, descriptor);
}

bool stub_file_parse_number(const GString *reply, uint64_t *number) {
    if (reply->str[0] != 'F' || !g_ascii_isxdigit(reply->str[1]))
        return false;
    *number = g_ascii_strtoull(reply->str + 1, NULL, 16);
    return true;
}

bool stub_file_parse_bytes(const GString *reply, struct bytes *bytes) {
    const char *separator = strchr(reply->str, ';');
    size_t start = separator ? (size_t)(separator + 1 - reply->str) : reply->len;
    *bytes = (struct bytes){(const uint8_t *)reply->str + start, reply->len - start};
    uint64_t stated_size;
    return stub_file_parse_number(reply, &stated_size) && stated_size == bytes->size;
}
