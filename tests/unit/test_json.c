#include "base/json.h"
#include "support/harness.h"

/* From a block of the exact size, so that ASan sees any read past the end. */
static bool is_sound(const char *text, size_t length)
{
    AUTO_FREE char *copy = mem_alloc(length);
    SUCCEEDS(copy);
    struct json json = json_open(memcpy(copy, text, length), length);
    return json_skip(&json, NULL) && json_finish(&json);
}

static struct json_span span_of(const char *text)
{
    return (struct json_span){text, strlen(text)};
}

START_TEST(accepts_the_grammar)
{
    static const char *const texts[] = {
        "0",
        "-0.5e+3",
        "1E308",
        " [ ]\r\n",
        "{\"\":[true,false,null,{}]}",
        "\"\\ud83d\\ude00\"",
        "{}",
        "\"é\\/\x7F\"",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ck_assert_msg(is_sound(texts[i], strlen(texts[i])), "%s", texts[i]);
}
END_TEST

START_TEST(refuses_all_else_and_says_why)
{
    static const char *const cases[][2] = {
        {"", "the text ends"},
        {"[1,]", "trailing comma"},
        {"{\"a\" 1}", "expected ':'"},
        {"{'a':1}", "double quotes"},
        {"01", "more text"},
        {"1.", "a digit"},
        {"NaN", "a value"},
        {"1e309", "out of range"},
        {"\"\t\"", "control character"},
        {"\"\\ud83d\"", "malformed escape"},
        {"\"\\ude00\"", "malformed escape"},
        {"\"\xC0\xAF\"", "invalid UTF-8"},
        {"\"\xED\xA0\x80\"", "invalid UTF-8"},
        {"\"\xF4\x90\x80\x80\"", "invalid UTF-8"},
        {"[\n  1\n  2]", "line 3, column 3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        FAILS_WITH(is_sound(cases[i][0], strlen(cases[i][0])), cases[i][1]);
}
END_TEST

START_TEST(refuses_every_prefix)
{
    static const char text[] = "{\"a\\u00e9\\ud83d\\ude00€\": [-1.5e3, true, null, {\"b\": \"\"}]}";
    for (size_t length = 0; length < sizeof text; length++)
        ck_assert(is_sound(text, length) == (length == sizeof text - 1));
}
END_TEST

START_TEST(judges_every_byte_at_every_place_in_a_string)
{
    for (size_t at = 1; at < 20; at++) {
        for (unsigned byte = 0; byte < 256; byte++) {
            char text[] = "\"zzzzzzzzzzzzzzzzzzzz\"";
            text[at] = (char)byte;
            bool plain = byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
            ck_assert_msg(is_sound(text, sizeof text - 1) == plain, "byte %u at %zu", byte, at);
        }
    }
}
END_TEST

static bool can_nest(size_t depth)
{
    AUTO_BUF struct buf text = {0};
    buf_fill(&text, '[', depth);
    buf_fill(&text, ']', depth);
    return is_sound(text.data, text.length);
}

START_TEST(limits_the_depth)
{
    ck_assert(can_nest(127));
    FAILS_WITH(can_nest(128), "too deep");
    FAILS_WITH(can_nest(1000000), "too deep");
}
END_TEST

static bool read_number(const char *text, uint64_t *value)
{
    struct json json = json_open(text, strlen(text));
    return json_u64(&json, value);
}

START_TEST(reads_integers_exactly)
{
    static const char *const others[] = {"18446744073709551616", "-1", "1.0", "1e2", "07", "\"1\""};
    uint64_t value;
    ck_assert(read_number("9007199254740993", &value) && value == 9007199254740993);
    ck_assert(read_number("18446744073709551615", &value) && value == UINT64_MAX);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        FAILS_WITH(read_number(others[i], &value), "whole number");
}
END_TEST

START_TEST(sees_through_escapes)
{
    AUTO_ARENA struct arena arena = {0};
    ck_assert(json_is(span_of("\"\\u0064type\""), "dtype"));
    ck_assert(!json_is(span_of("\"dtypes\""), "dtype") && !json_is(span_of("\"dtyp\""), "dtype"));
    ck_assert_pstr_eq(json_decode(span_of("\"\\\\u0000\""), &arena), "\\u0000");
    FAILS_WITH(json_decode(span_of("\"a\\u0000b\""), &arena), "NUL");
}
END_TEST

START_TEST(strings_round_trip)
{
    static const char *const pieces[] = {"a", "\"", "\\", "/", "\n", "\x01", "\x7F", "é", "😀", "u"};
    uint64_t random = 1;
    for (int round = 0; round < 2000; round++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf text = {0};
        AUTO_BUF struct buf encoded = {0};
        for (uint64_t left = random_below(&random, 12); left; left--)
            buf_str(&text, pieces[random_below(&random, COUNT_OF(pieces))]);
        SUCCEEDS(buf_ok(&text));
        buf_json_string(&encoded, text.data);
        SUCCEEDS(is_sound(encoded.data, encoded.length));
        ck_assert_pstr_eq(json_decode(span_of(encoded.data), &arena), text.data);
    }
}
END_TEST

START_TEST(writes_sound_text)
{
    AUTO_BUF struct buf out = {0};
    buf_json_string(&out, "x\xFFy");
    buf_json_compact(&out, span_of("{ \"a, b\" :\n[1 ,2] }"), false);
    buf_json_compact(&out, span_of("{\"a:b\":[1,2]}"), true);
    ck_assert_str_eq(out.data, "\"x\xEF\xBF\xBDy\"{\"a, b\":[1,2]}{\"a:b\": [1, 2]}");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, accepts_the_grammar);
    tcase_add_test(tests, refuses_all_else_and_says_why);
    tcase_add_test(tests, refuses_every_prefix);
    tcase_add_test(tests, judges_every_byte_at_every_place_in_a_string);
    tcase_add_test(tests, limits_the_depth);
    tcase_add_test(tests, reads_integers_exactly);
    tcase_add_test(tests, sees_through_escapes);
    tcase_add_test(tests, strings_round_trip);
    tcase_add_test(tests, writes_sound_text);
}
