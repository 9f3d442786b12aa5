/* A byte for the rank, one for each axis, and then a selector. */
#include "harness.h"
#include "tensor/selector.h"
#include "tensor/slice.h"

enum { RANK_MAX = 5, WALKED_MAX = 1 << 16 };

struct tally {
    uint64_t limit, count;
};

static bool count_stretch(void *context, uint64_t first, uint64_t count)
{
    struct tally *tally = context;
    REQUIRE(count && first < tally->limit && count <= tally->limit - first);
    tally->count += count;
    return true;
}

static void check_axis(const struct axis_choice *choice, uint64_t length)
{
    uint64_t count = 0;
    for (size_t i = 0; i < choice->run_count; i++) {
        const struct index_run *run = &choice->runs[i];
        REQUIRE(run->count && run->step && (run->count > 1 || run->step == 1));
        REQUIRE(run->first < length && run_index(run, run->count - 1) < length);
        count += run->count;
    }
    REQUIRE(count == choice->count);
}

static void check_slice(const struct slice *slice)
{
    struct tally tally = {spec_count(slice->whole)};
    uint64_t count = spec_count(&slice->part);
    for (size_t axis = 0; axis < slice->whole->rank; axis++)
        check_axis(&slice->axes[axis], slice->whole->shape[axis]);
    REQUIRE(!count || !slice->rows || count % (slice->rows * slice->columns) == 0);
    if (count <= WALKED_MAX)
        REQUIRE(slice_walk(slice, count_stretch, &tally) && tally.count == count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_ARENA struct arena arena = {0};
    uint64_t shape[RANK_MAX], bytes;
    size_t rank = size ? data[0] % (RANK_MAX + 1) : 0;
    if (size <= rank)
        return 0;
    /* The upper half of the values stands for huge lengths. */
    for (size_t i = 0; i < rank; i++)
        shape[i] = data[1 + i] < 128 ? data[1 + i] : UINT64_MAX >> data[1 + i] % 64;
    struct spec whole = {&dtypes[DTYPE_U8], shape, rank};
    const char *text = arena_copy(&arena, data + 1 + rank, size - 1 - rank);
    struct slice slice;
    if (!text || !spec_size(&whole, &bytes))
        return 0;
    bool looks_right = looks_like_selector(text);
    if (!slice_make(&slice, &whole, text, &arena)) {
        REQUIRE(last_error()->code == EINVAL);
        return 0;
    }
    REQUIRE(looks_right);
    check_slice(&slice);
    return 0;
}
