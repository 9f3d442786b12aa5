/* A request reaches a daemon whole, or is refused. */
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

void add_tests(TCase *tests)
{
    tcase_add_test(tests, named_fields_round_trip);
    tcase_add_test(tests, an_unknown_name_is_refused);
    tcase_add_test(tests, a_missing_operand_is_refused);
}
