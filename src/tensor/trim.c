/* A radix selection: each pass counts one more digit of the magnitudes that are still in question.
 */
#include "tensor/trim.h"

#include <assert.h>

#include "base/report.h"
#include "tensor/lanes.h"
#include "tensor/scan.h"

enum { MAGNITUDE_BITS = 32, WIDE_DIGIT = 16, NARROW_DIGIT = 8 };

struct selection {
    const struct tensor_reader *other, *base;
    unsigned digit_bits, shift; /* of the digit that is being counted */
    uint32_t known, known_mask; /* the digits above it */
};

/* What one thread has found in its half of the tensor. */
struct half {
    const struct selection *selection;
    uint64_t *counts;
    uint64_t equals_left, end; /* for the last pass */
} SCAN_STATE;

/* Clearing a large table would take longer than all passes over a small tensor. */
static unsigned digit_bits_for(uint64_t count)
{
    return count >> WIDE_DIGIT ? WIDE_DIGIT : NARROW_DIGIT;
}

unsigned trim_passes(uint64_t count)
{
    return MAGNITUDE_BITS / digit_bits_for(count) + 1;
}

static void find_magnitudes(const struct selection *selection, struct scan_block block,
                            uint32_t *magnitudes)
{
    float values[SCAN_BLOCK], base[SCAN_BLOCK];
    floats_load(selection->other->spec->dtype, block.a, block.count, values);
    floats_load(selection->base->spec->dtype, block.b, block.count, base);
    for (size_t i = 0; i < block.count; i++)
        magnitudes[i] = trim_magnitude(values[i], base[i]);
}

static void count_digits(void *state, struct scan_block block)
{
    struct half *half = state;
    const struct selection selection = *half->selection;
    uint32_t magnitudes[SCAN_BLOCK], digit_mask = (1U << selection.digit_bits) - 1;
    find_magnitudes(&selection, block, magnitudes);
    for (size_t i = 0; i < block.count; i++)
        if ((magnitudes[i] & selection.known_mask) == selection.known)
            half->counts[magnitudes[i] >> selection.shift & digit_mask]++;
}

static void count_off_equals(void *state, struct scan_block block)
{
    struct half *half = state;
    uint32_t magnitudes[SCAN_BLOCK];
    if (half->equals_left)
        find_magnitudes(half->selection, block, magnitudes);
    for (size_t i = 0; half->equals_left && i < block.count; i++)
        if (magnitudes[i] == half->selection->known && !--half->equals_left)
            half->end = block.first + i + 1;
}

static bool run_pass(struct half halves[2], void (*visit)(void *state, struct scan_block block))
{
    const struct selection *selection = halves->selection;
    return scan_run(
        &(struct scan){selection->other, selection->base, visit, &halves[0], &halves[1]});
}

/* Of the elements that equal the least magnitude, the first `wanted` are kept. */
static bool find_end(struct half halves[2], uint64_t wanted, uint64_t in_first_half, uint64_t *end)
{
    bool is_later = wanted > in_first_half;
    halves[is_later].equals_left = is_later ? wanted - in_first_half : wanted;
    if (!run_pass(halves, count_off_equals))
        return false;
    *end = halves[is_later].end;
    return true;
}

bool trim_find(const struct tensor_reader *other, const struct tensor_reader *base, uint64_t wanted,
               struct trim *trim)
{
    uint64_t count = spec_count(other->spec);
    assert(wanted >= 1 && wanted <= count);
    struct selection selection = {other, base, digit_bits_for(count), MAGNITUDE_BITS};
    size_t digits = (size_t)1 << selection.digit_bits, digit = 0;
    AUTO_FREE uint64_t *counts = mem_alloc(2 * digits * sizeof *counts);
    if (!counts)
        return false;
    struct half halves[2] = {{&selection, counts}, {&selection, counts + digits}};
    while (selection.shift) {
        selection.shift -= selection.digit_bits;
        memset(counts, 0, 2 * digits * sizeof *counts);
        if (!run_pass(halves, count_digits))
            return false;
        for (digit = digits - 1; digit && counts[digit] + counts[digits + digit] < wanted; digit--)
            wanted -= counts[digit] + counts[digits + digit];
        selection.known |= (uint32_t)digit << selection.shift;
        selection.known_mask = UINT32_MAX << selection.shift;
    }
    *trim = (struct trim){selection.known, count};
    if (!selection.known || wanted == counts[digit] + counts[digits + digit])
        return progress_add(other->bytes.size);
    return find_end(halves, wanted, counts[digit], &trim->end);
}
