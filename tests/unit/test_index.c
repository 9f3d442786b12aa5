/* Rewriting an index changes what it must, and keeps the style. */
#include "format/index.h"
#include "support/harness.h"

static struct index *parse(const char *json)
{
    struct buf text = {0};
    buf_str(&text, json);
    return index_parse(&text);
}

/* Each case keeps b and d, drops c, and adds e beside b. */
static void check_rewrite(const char *before, const char *after)
{
    struct index_row rows[] = {{"b", "1", "b"}, {"e", "1", "b"}, {"d", "2", "d"}};
    struct index *old = before ? parse(before) : NULL;
    AUTO_BUF struct buf out = {0};
    SUCCEEDS(old || !before);
    SUCCEEDS(index_write(&out, old,
                         (struct index_update){rows, COUNT_OF(rows), .total_size = 64,
                                               .parameters_before = 10, .parameters_after = 16}));
    ck_assert_str_eq(out.data, after);
    index_free(old);
}

START_TEST(white_space_and_other_keys_stay)
{
    check_rewrite("{\"x\":[1.50],\"weight_map\":{\"b\":\"1\",\"c\":\"1\",\"d\":\"2\"}}",
                  "{\"x\":[1.50],\"weight_map\":{\"b\":\"1\",\"d\":\"2\",\"e\":\"1\"}}");
    check_rewrite(
        "{\r\n\t\"weight_map\" : {\r\n\t\t\"c\" : \"1\",\r\n\t\t\"d\" : \"2\"\r\n\t}\r\n}",
        "{\r\n\t\"weight_map\" : {\r\n\t\t\"b\" : \"1\",\r\n\t\t\"d\" : \"2\",\r\n"
        "\t\t\"e\" : \"1\"\r\n\t}\r\n}");
}
END_TEST

START_TEST(unsorted_index_keeps_its_order_and_spelling)
{
    check_rewrite("{\"weight_map\": {\"d\": \"2\", \"\\u0062\": \"1\", \"c\": \"1\"}}",
                  "{\"weight_map\": {\"d\": \"2\", \"\\u0062\": \"1\", \"e\": \"1\"}}");
}
END_TEST

#define WITH_TOTALS(size, parameters)                                              \
    "{\"metadata\":{\"total_parameters\":" parameters ",\"total_size\":" size "}," \
    "\"weight_map\":{\"b\":\"1\",\"d\":\"2\",\"e\":\"1\"}}"

START_TEST(totals_keep_their_form)
{
    check_rewrite(WITH_TOTALS("1", "100"), WITH_TOTALS("64", "106"));
    check_rewrite(WITH_TOTALS("\"1\"", "100.0"), WITH_TOTALS("\"64\"", "106.0"));
    check_rewrite(WITH_TOTALS("null", "\"7B\""), WITH_TOTALS("null", "\"7B\""));
}
END_TEST

START_TEST(new_index_is_as_transformers_writes_it)
{
    check_rewrite(NULL, "{\n"
                        "  \"metadata\": {\n"
                        "    \"total_parameters\": 16,\n"
                        "    \"total_size\": 64\n"
                        "  },\n"
                        "  \"weight_map\": {\n"
                        "    \"b\": \"1\",\n"
                        "    \"d\": \"2\",\n"
                        "    \"e\": \"1\"\n"
                        "  }\n"
                        "}\n");
}
END_TEST

START_TEST(unusable_index_is_refused)
{
    FAILS_WITH(parse("{\"weight_map\":{\"a\":\"../1\"}}"), "own folder");
    FAILS_WITH(parse("{\"weight_map\":{\"a\":\"..\"}}"), "own folder");
    FAILS_WITH(parse("{\"weight_map\":{\"a\":\"1\",\"a\":\"2\"}}"), "two shards");
    FAILS_WITH(parse("{\"metadata\":{}}"), "no \"weight_map\"");
    FAILS_WITH(parse("{\n<<<<<<< HEAD\n}"), "conflict markers");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, white_space_and_other_keys_stay);
    tcase_add_test(tests, unsorted_index_keeps_its_order_and_spelling);
    tcase_add_test(tests, totals_keep_their_form);
    tcase_add_test(tests, new_index_is_as_transformers_writes_it);
    tcase_add_test(tests, unusable_index_is_refused);
}
