/* Files on the stub's host, through the vFile requests. */
#pragma once

#include "targets/remote/stub.h"

/* Each queues a request. */
void stub_file_ask_open(struct stub *stub, const char *path, reply_handler *handler, void *context);
void stub_file_ask_read(struct stub *stub, uint64_t descriptor, uint64_t file_offset, size_t size,
                        reply_handler *handler, void *context, uint64_t argument);
void stub_file_ask_close(struct stub *stub, uint64_t descriptor);

/* The descriptor in the reply to an open. False for a failure, or a reply that makes no sense. */
bool stub_file_parse_number(const GString *reply, uint64_t *number);

/* Likewise, the bytes in the reply to a read. They point into it, and are none at the file's end.
 */
bool stub_file_parse_bytes(const GString *reply, struct bytes *bytes);
