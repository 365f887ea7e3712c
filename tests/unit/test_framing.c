#include "protocol/framing.h"
#include "unit.h"

static void drain(struct framer *framer, GString *transcript) {
    struct bytes message;
    struct error error;
    for (enum framer_outcome outcome;
         (outcome = framer_next(framer, &message, &error)) != FRAMER_NEEDS_MORE;) {
        if (outcome == FRAMER_ERROR)
            g_string_append_printf(transcript, "!%s", error_kind_name(error.kind));
        else
            g_string_append_printf(transcript, "<%.*s>", (int)message.size, message.data);
    }
}

/* What comes out must not depend on how the stream is cut. */
static void assert_transcript(const char *stream, const char *expected, int rounds, int largest) {
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    size_t size = strlen(stream);
    for (int round = 0; round < rounds; round++) {
        struct framer framer;
        framer_init(&framer);
        g_autoptr(GString) transcript = g_string_new(NULL);
        for (size_t done = 0; !framer.is_at_end;) {
            size_t part = g_rand_int_range(random, 1, MAX(largest >> round % 8, 2));
            part = MIN(part, size - done);
            framer_feed(&framer, stream + done, part);
            done += part;
            drain(&framer, transcript);
        }
        assert_string_equal(transcript->str, expected);
        framer_deinit(&framer);
    }
}

static void assert_cut_into(const char *stream, const char *expected) {
    assert_transcript(stream, expected, 500, 128);
}

TEST(lines_are_messages) {
    assert_cut_into("{}\n\n \r\n[1]\r\nContent-Length: 2\nlast",
                    "<{}><[1]\r><Content-Length: 2><last>");
    assert_cut_into("Cont", "<Cont>");
}

TEST(headers_give_each_messages_length) {
    assert_cut_into("Content-Length: 3\r\n\r\n{\n}"
                    "content-type: x\r\nCONTENT-LENGTH:2\r\n\r\n[]\r\n"
                    "Content-Length: 0\n\n",
                    "<{\n}><[]><>");
}

TEST(a_byte_order_mark_is_skipped) {
    assert_cut_into("\xef\xbb\xbf{}\n\xef\xbb\xbf[]\n", "<{}><[]>");
    assert_cut_into("\xef\xbb\xbf"
                    "Content-Length: 2\r\n\r\n{}\xef\xbb\xbf"
                    "Content-Length: 2\r\n\r\n[]",
                    "<{}><[]>");
}

TEST(a_bad_header_ends_the_stream) {
    assert_cut_into("Content-Length: -1\r\n\r\nContent-Length: 2\r\n\r\n{}", "!parseError");
    assert_cut_into("Content-Type: x\r\n\r\n{}", "!parseError");
    assert_cut_into("Content-Length: 3\r\n\r\n{}", "!parseError");
    assert_cut_into("Content-Length: 99999999999\r\n\r\n{}", "!limitExceeded");
}

TEST(a_line_past_the_limit_costs_only_itself) {
    g_autofree char *line = g_strnfill(MAX_MESSAGE_SIZE + 1, 'x');
    g_autofree char *stream = g_strconcat("{}\n", line, "\n[]\n", NULL);
    assert_transcript(stream, "<{}>!limitExceeded<[]>", 3, 1 << 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_messages),
        cmocka_unit_test(headers_give_each_messages_length),
        cmocka_unit_test(a_byte_order_mark_is_skipped),
        cmocka_unit_test(a_bad_header_ends_the_stream),
        cmocka_unit_test(a_line_past_the_limit_costs_only_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
