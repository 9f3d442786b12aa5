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
    struct request sent = {VERB_CAST,           .backup = true,
                           .output = "/x y",    .shard_size = UINT64_MAX,
                           .dtype = DTYPE_BF16, .globs = {globs, COUNT_OF(globs)}};
    AUTO_BUF struct buf line = {0};
    CLEANUP(request_free) struct request got = {0};
    fields_write(&line, &sent);
    struct record record = words_of(line.data);
    ck_assert(fields_read(&record, &got) && !record.malformed);
    ck_assert(got.verb == VERB_CAST && got.backup && !got.json && got.dtype == DTYPE_BF16);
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

START_TEST(the_first_release_is_sent_only_what_it_understands)
{
    const char *globs[] = {"w"};
    struct request cast = {VERB_CAST, .dtype = DTYPE_F16, .globs = {globs, 1}};
    AUTO_BUF struct buf line = {0};
    ck_assert(positional_can_carry(&cast));
    positional_write(&line, &cast);
    ck_assert_str_eq(line.data, " 4 0 0 0 0 % 0 8 w");
    ck_assert(positional_can_carry(&(struct request){VERB_UNMOUNT, .output = "/out"}));
    ck_assert(!positional_can_carry(&(struct request){VERB_UNMOUNT, .backup = true}));
    ck_assert(!positional_can_carry(&(struct request){VERB_CAST, .json = true}));
    ck_assert(!positional_can_carry(&(struct request){VERB_CONFIRM}));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, named_fields_round_trip);
    tcase_add_test(tests, an_unknown_name_is_refused);
    tcase_add_test(tests, the_first_release_is_sent_only_what_it_understands);
}
