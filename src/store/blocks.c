#include "store/blocks.h"

enum { WORD_BITS = 64 };

bool blocks_add(struct blocks *blocks, uint64_t first, uint64_t end)
{
    if (end > blocks->count)
        return FAIL(EINVAL, "block %" PRIu64 " lies outside its file", end);
    if (!blocks->words &&
        !(blocks->words = mem_zeroed((size_t)(blocks->count / WORD_BITS + 1), sizeof(uint64_t))))
        return false;
    for (uint64_t run; first < end; first += run) {
        run = min_u64(end - first, WORD_BITS - first % WORD_BITS);
        blocks->words[first / WORD_BITS] |= UINT64_MAX >> (WORD_BITS - run) << first % WORD_BITS;
    }
    return true;
}

bool blocks_has(const struct blocks *blocks, uint64_t block)
{
    return blocks->words && blocks->words[block / WORD_BITS] >> block % WORD_BITS & 1;
}

uint64_t blocks_run_end(const struct blocks *blocks, uint64_t first, uint64_t end)
{
    uint64_t flip = blocks_has(blocks, first) ? UINT64_MAX : 0;
    for (uint64_t at = first; blocks->words && at < end; at += WORD_BITS - at % WORD_BITS) {
        uint64_t different = (blocks->words[at / WORD_BITS] ^ flip) >> at % WORD_BITS;
        if (different)
            return min_u64(at + (uint64_t)__builtin_ctzll(different), end);
    }
    return end;
}

void blocks_free(struct blocks *blocks)
{
    free(blocks->words);
    blocks->words = NULL;
}
