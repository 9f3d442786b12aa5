#include "base/record.h"
#include "support/harness.h"

static struct buf line_with(const char *word, uint64_t number)
{
    struct buf line = {0};
    size_t begin = record_begin(&line, "verb");
    record_word(&line, word);
    record_number(&line, number);
    record_end(&line, begin);
    SUCCEEDS(buf_ok(&line));
    return line;
}

START_TEST(any_word_and_number_round_trip_on_one_line)
{
    static const char alphabet[] = "%%  \n\r\x01\x7F\xFF"
                                   "20aF";
    uint64_t random = 1;
    for (int round = 0; round < 5000; round++) {
        char word[8] = "";
        for (uint64_t i = random_below(&random, sizeof word); i--;)
            word[i] = alphabet[random_below(&random, sizeof alphabet - 1)];
        uint64_t number = UINT64_MAX >> random_below(&random, 64);
        AUTO_BUF struct buf line = line_with(word, number);
        struct record record;
        REQUIRE(strchr(line.data, '\n') == line.data + line.length - 1);
        REQUIRE(record_open(&record, line.data, line.length - 1) && str_eq(record.verb, "verb"));
        REQUIRE(str_eq(record_next_word(&record), word) && record_has_more(&record));
        REQUIRE(record_next_number(&record) == number);
        REQUIRE(!record_has_more(&record) && !record.malformed);
    }
}
END_TEST

START_TEST(a_flipped_bit_or_a_lost_end_fails_the_checksum)
{
    enum { SEPARATOR = 8 }; /* the space after the checksum, which means nothing */
    AUTO_BUF struct buf line = line_with("a b", 12345);
    struct record record;
    for (size_t at = 0; at < line.length - 1; at++) {
        ck_assert(!record_open(&record, line.data, at));
        for (int bit = 0; bit < 8 && at != SEPARATOR; bit++) {
            ((unsigned char *)line.data)[at] ^= (unsigned char)(1 << bit);
            ck_assert(!record_open(&record, line.data, line.length - 1));
            ((unsigned char *)line.data)[at] ^= (unsigned char)(1 << bit);
        }
    }
    ck_assert(record_open(&record, line.data, line.length - 1));
}
END_TEST

START_TEST(a_missing_word_or_a_bad_number_is_malformed)
{
    static const char *const first_words[] = {"1", "x", "", "-1", "18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(first_words); i++) {
        AUTO_BUF struct buf line = line_with(first_words[i], 2);
        struct record record;
        ck_assert(record_open(&record, line.data, line.length - 1));
        record_next_number(&record);
        record_next_number(&record);
        ck_assert(record.malformed == (i > 0));
        record_next_word(&record);
        ck_assert(record.malformed);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, any_word_and_number_round_trip_on_one_line);
    tcase_add_test(tests, a_flipped_bit_or_a_lost_end_fails_the_checksum);
    tcase_add_test(tests, a_missing_word_or_a_bad_number_is_malformed);
}
