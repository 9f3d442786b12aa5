/* The cache of blocks: those that are made of a file's blocks outlast them. */
#include "base/cache.h"
#include "support/harness.h"

/* More blocks than the cache has entries, and far more bytes than it has room for. */
enum { FILE_BLOCKS = 300, TURNS = 5 };

static unsigned bands_made;

static struct cached_block *stand_in(uint64_t position, uint64_t size)
{
    struct cached_block *block = block_new(position, 1, 0);
    REQUIRE(block);
    block->size = size;
    return block;
}

static struct cached_block *load_stored(const void *context, uint64_t position, uint64_t size)
{
    return stand_in(position, size);
}

static const struct block_kind stored_kind = {2 * MIB, load_stored, .is_of_file = true};
static struct block_owner file = {&stored_kind};

static struct cached_block *load_band(const void *context, uint64_t position, uint64_t size)
{
    bands_made++;
    for (uint64_t i = 0; i < FILE_BLOCKS; i++)
        block_unref(cache_take(&file, i));
    return stand_in(position, size);
}

START_TEST(bands_that_are_read_in_turn_are_made_once)
{
    const struct block_kind kind = {16 * MIB, load_band};
    struct block_owner bands[] = {{&kind}, {&kind}};
    for (size_t turn = 0; turn < TURNS * COUNT_OF(bands); turn++)
        block_unref(cache_take(&bands[turn % COUNT_OF(bands)], 0));
    ck_assert_uint_eq(bands_made, COUNT_OF(bands));
    cache_forget(&bands[0]);
    cache_forget(&bands[1]);
    cache_forget(&file);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, bands_that_are_read_in_turn_are_made_once);
}
