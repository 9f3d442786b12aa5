#include "stage/blocks.h"

/* A resume holds the sets of a whole history, and most have a few blocks of a large file. */
enum { WORD_BITS = 64, PAGE_WORDS = 32, PAGE_BITS = PAGE_WORDS * WORD_BITS };

static size_t page_count(const struct blocks *blocks)
{
    return (size_t)(blocks->count / PAGE_BITS + 1);
}

static uint64_t word_at(const struct blocks *blocks, uint64_t block)
{
    const uint64_t *page = blocks->pages ? blocks->pages[block / PAGE_BITS] : NULL;
    return page ? page[block % PAGE_BITS / WORD_BITS] : 0;
}

static bool allocate_pages(struct blocks *blocks, uint64_t first, uint64_t end)
{
    if (!blocks->pages && !(blocks->pages = mem_zeroed(page_count(blocks), sizeof(uint64_t *))))
        return false;
    for (uint64_t at = first; at < end; at += PAGE_BITS - at % PAGE_BITS) {
        uint64_t **page = &blocks->pages[at / PAGE_BITS];
        if (!*page && !(*page = mem_zeroed(PAGE_WORDS, sizeof(uint64_t))))
            return false;
    }
    return true;
}

bool blocks_add(struct blocks *blocks, uint64_t first, uint64_t end)
{
    if (end > blocks->count)
        return FAIL(EINVAL, "block %" PRIu64 " lies outside its file", end);
    if (!allocate_pages(blocks, first, end))
        return false;
    for (uint64_t run; first < end; first += run) {
        uint64_t *word = &blocks->pages[first / PAGE_BITS][first % PAGE_BITS / WORD_BITS];
        run = min_u64(end - first, WORD_BITS - first % WORD_BITS);
        *word |= UINT64_MAX >> (WORD_BITS - run) << first % WORD_BITS;
    }
    return true;
}

bool blocks_has(const struct blocks *blocks, uint64_t block)
{
    return word_at(blocks, block) >> block % WORD_BITS & 1;
}

uint64_t blocks_run_end(const struct blocks *blocks, uint64_t first, uint64_t end)
{
    uint64_t flip = blocks_has(blocks, first) ? UINT64_MAX : 0;
    for (uint64_t at = first, stride; blocks->pages && at < end; at += stride - at % stride) {
        uint64_t different = (word_at(blocks, at) ^ flip) >> at % WORD_BITS;
        if (different)
            return min_u64(at + (uint64_t)__builtin_ctzll(different), end);
        stride = blocks->pages[at / PAGE_BITS] ? WORD_BITS : PAGE_BITS;
    }
    return end;
}

void blocks_free(struct blocks *blocks)
{
    for (size_t i = 0; blocks->pages && i < page_count(blocks); i++)
        free(blocks->pages[i]);
    free(blocks->pages);
    blocks->pages = NULL;
}
