#include "targets/remote/document.h"

#include <expat.h>

enum {
    MAX_DOCUMENT_SIZE = 16 << 20,
    MAX_DOCUMENT_CHUNKS = 4096,
    MAX_CHUNKS_AT_ONCE = 256,
};

static reply_handler on_chunk;

static void ask_chunks(struct document *document, size_t size) {
    struct stub *stub = document->stub;
    size_t count =
        stub->link.is_pipelined ? MIN(size / stub->chunk_size + 1, MAX_CHUNKS_AT_ONCE) : 1;
    for (size_t i = 0; i < count; i++) {
        size_t offset = document->text->len + i * stub->chunk_size;
        link_ask(&stub->link, on_chunk, document, offset, "qXfer:%s:%zx,%zx", document->name,
                 offset, stub->chunk_size);
    }
    document->open_count = count;
    document->asked_count += count;
}

/* After a short chunk, those that were asked for with it no longer follow on. */
static void on_chunk(void *context, uint64_t offset, const GString *reply) {
    struct document *document = context;
    if (!document->is_over && offset == document->text->len) {
        bool has_more = reply->str[0] == 'm' && reply->len > 1;
        document->is_whole = reply->str[0] == 'l';
        document->is_over = !has_more;
        if (has_more || document->is_whole)
            g_string_append_len(document->text, reply->str + 1, (gssize)reply->len - 1);
    }
    if (document->text->len > MAX_DOCUMENT_SIZE || document->asked_count > MAX_DOCUMENT_CHUNKS)
        link_fail(&document->stub->link,
                  "sends qXfer:%s without end, or past the limit of %d MiB or %d packets",
                  document->name, MAX_DOCUMENT_SIZE >> 20, MAX_DOCUMENT_CHUNKS);
    else if (--document->open_count == 0 && !document->is_over)
        ask_chunks(document, 4 * document->text->len);
}

void document_ask(struct document *document, struct stub *stub, const char *object,
                  const char *annex, size_t likely_size) {
    size_t last_size = document->text ? document->text->len : 0;
    document_deinit(document);
    document->stub = stub;
    document->name = g_strdup_printf("%s:read:%s", object, annex);
    document->text = g_string_new(NULL);
    g_autofree char *feature = g_strdup_printf("qXfer:%s:read", object);
    if (stub_offers(stub, feature))
        ask_chunks(document, MAX(likely_size, last_size + last_size / 4));
}

void document_deinit(struct document *document) {
    g_free(document->name);
    if (document->text)
        g_string_free(document->text, true);
    *document = (struct document){0};
}

struct parse {
    element_visitor *visit;
    void *context;
    GString *text;
};

static void on_start(void *context, const char *name, const char **attributes) {
    struct parse *parse = context;
    g_string_truncate(parse->text, 0);
    parse->visit(parse->context, name, attributes, NULL);
}

static void on_end(void *context, const char *name) {
    struct parse *parse = context;
    parse->visit(parse->context, name, NULL, parse->text->str);
}

static void on_text(void *context, const char *text, int size) {
    g_string_append_len(((struct parse *)context)->text, text, size);
}

/* Names of threads and files are any bytes, which stubs put in unchanged, control characters too.
 * Read as Latin-1, every byte is a character. */
bool document_parse(const struct document *document, element_visitor *visit, void *context) {
    g_autofree char *bytes = g_strdup(document->text->str);
    for (char *next = bytes; *next; next++) {
        if ((unsigned char)*next < ' ' && !strchr("\t\n\r", *next))
            *next = '?';
    }
    g_autoptr(GString) text = g_string_new(NULL);
    struct parse parse = {visit, context, text};
    XML_Parser parser = XML_ParserCreate("ISO-8859-1");
    XML_SetUserData(parser, &parse);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    if (XML_Parse(parser, bytes, (int)strlen(bytes), true) != XML_STATUS_OK)
        link_fail(&document->stub->link, "sent bad XML for qXfer:%s: %s", document->name,
                  XML_ErrorString(XML_GetErrorCode(parser)));
    XML_ParserFree(parser);
    return !document->stub->link.has_failed;
}

const char *attribute_text(const char **attributes, const char *name) {
    for (; attributes && *attributes; attributes += 2) {
        if (strcmp(*attributes, name) == 0)
            return attributes[1];
    }
    return NULL;
}

char *attribute_bytes(const char **attributes, const char *name) {
    const char *text = attribute_text(attributes, name);
    GString *bytes = g_string_new(NULL);
    for (; text && *text; text = g_utf8_next_char(text))
        g_string_append_c(bytes, g_utf8_get_char(text) <= 0xff ? (char)g_utf8_get_char(text) : '?');
    return g_string_free(bytes, false);
}

uint64_t attribute_number(const char **attributes, const char *name, uint64_t otherwise) {
    const char *text = attribute_text(attributes, name);
    return text ? g_ascii_strtoull(text, NULL, 0) : otherwise;
}
