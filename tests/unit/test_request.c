/* A request reaches a daemon whole, or is refused. */
#include "control/client.h"
#include "control/fields.h"
#include "support/harness.h"

static struct record words_of(char *text)
{
    return (struct record){.rest = text + (*text == ' ')};
}

START_TEST(named_fields_round_trip)
{
    const char *globs[] = {"a b", "", "json"};
    const char *to = "F 16";
    struct request sent = {"cast",
                           .arguments = {{&to, 1}},
                           .backup = true,
                           .output = "/x y",
                           .shard_size = UINT64_MAX,
                           .dtype = DTYPE_BF16,
                           .globs = {globs, COUNT_OF(globs)}};
    AUTO_BUF struct buf line = {0};
    CLEANUP(request_free) struct request got = {0};
    fields_write(&line, &sent);
    struct record record = words_of(line.data);
    ck_assert(fields_read(&record, &got) && !record.malformed);
    ck_assert(str_eq(got.verb, "cast") && got.backup && !got.json && got.dtype == DTYPE_BF16);
    ck_assert_str_eq(request_argument(&got, 0), to);
    ck_assert_str_eq(got.output, sent.output);
    ck_assert_uint_eq(got.shard_size, UINT64_MAX);
    ck_assert_uint_eq(got.globs.count, COUNT_OF(globs));
    for (size_t i = 0; i < COUNT_OF(globs); i++)
        ck_assert_str_eq(got.globs.items[i], globs[i]);
}
END_TEST

START_TEST(an_unknown_name_is_refused)
{
    char texts[][32] = {"later", "cast later 1", "cast dtype later"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        CLEANUP(request_free) struct request got = {0};
        struct record record = words_of(texts[i]);
        ck_assert(!fields_read(&record, &got));
        ck_assert_ptr_nonnull(strstr(last_error()->message, "\"later\""));
    }
}
END_TEST

START_TEST(a_missing_operand_is_refused)
{
    char texts[][32] = {"cast dtype F16", "rename REGEX a", "set"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        CLEANUP(request_free) struct request got = {0};
        struct record record = words_of(texts[i]);
        ck_assert(!fields_read(&record, &got));
        ck_assert_ptr_nonnull(strstr(last_error()->message, "needs a"));
    }
}
END_TEST

static void open_pair(struct wire *command, struct wire *daemon)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    ck_assert(wire_open(command, ends[0]) && wire_open(daemon, ends[1]));
}

START_TEST(a_command_of_another_protocol_is_told_to_remount)
{
    CLEANUP(wire_close) struct wire command = {0};
    CLEANUP(wire_close) struct wire daemon = {0};
    CLEANUP(request_free) struct request got = {0};
    open_pair(&command, &daemon);
    ck_assert(wire_send_word(&command, "request", "1"));
    ck_assert(!wire_receive_request(&daemon, &got));
    ck_assert_ptr_nonnull(strstr(last_error()->message, REMOUNT_ADVICE));
}
END_TEST

START_TEST(a_daemon_that_does_not_greet_is_not_believed)
{
    CLEANUP(wire_close) struct wire command = {0};
    CLEANUP(wire_close) struct wire daemon = {0};
    open_pair(&command, &daemon);
    ck_assert(wire_send_word(&daemon, "exit", "0"));
    ck_assert_int_eq(client_ask(&command, &(struct request){"commit"}, NULL), EXIT_USAGE);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, named_fields_round_trip);
    tcase_add_test(tests, an_unknown_name_is_refused);
    tcase_add_test(tests, a_missing_operand_is_refused);
    tcase_add_test(tests, a_command_of_another_protocol_is_told_to_remount);
    tcase_add_test(tests, a_daemon_that_does_not_greet_is_not_believed);
}
