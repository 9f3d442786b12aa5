#include "stage/blocks.h"
#include "support/harness.h"

enum { BLOCKS_MAX = 300 };

static void compare(const struct blocks *blocks, const bool *flags, uint64_t end)
{
    for (uint64_t block = end, run_end = end; block--;) {
        if (block + 1 < end && flags[block] != flags[block + 1])
            run_end = block + 1;
        REQUIRE(blocks_has(blocks, block) == flags[block]);
        REQUIRE(blocks_run_end(blocks, block, end) == run_end);
    }
}

START_TEST(behaves_as_an_array_of_flags)
{
    uint64_t random = 1;
    for (uint64_t count = 1; count <= BLOCKS_MAX; count++) {
        CLEANUP(blocks_free) struct blocks blocks = {.count = count};
        bool flags[BLOCKS_MAX] = {0};
        describe_case("%" PRIu64 " blocks", count);
        for (int round = 0; round < 8; round++) {
            compare(&blocks, flags, count);
            compare(&blocks, flags, random_below(&random, count));
            uint64_t first = random_below(&random, count);
            uint64_t end = min_u64(count, first + random_below(&random, round % 2 ? 140 : 4));
            SUCCEEDS(blocks_add(&blocks, first, end));
            memset(flags + first, true, end - first);
        }
    }
}
END_TEST

START_TEST(refuses_a_block_outside_the_file)
{
    CLEANUP(blocks_free) struct blocks blocks = {.count = 64};
    FAILS_WITH(blocks_add(&blocks, 63, 65), "outside");
    ck_assert(!blocks_has(&blocks, 63));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, behaves_as_an_array_of_flags);
    tcase_add_test(tests, refuses_a_block_outside_the_file);
}
