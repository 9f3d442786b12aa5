#include "tensor/blend.h"

#include "tensor/lanes.h"

enum { BLOCK = 512 };

/* At most BLOCK elements, which start `skipped` elements into each term's data. */
struct block {
    const struct blend *blend;
    char *const *data;
    size_t skipped, count;
    uint64_t first; /* in the tensor */
};

static char *elements_of(const struct block *block, size_t term)
{
    return block->data[term] + block->skipped * dtype_width(block->blend->terms[term].dtype);
}

/* Fills up the last lanes with zeros. */
static void load(const struct block *block, size_t term, float *values)
{
    floats_load(block->blend->terms[term].dtype, elements_of(block, term), block->count, values);
    for (size_t i = block->count; i % LANES; i++)
        values[i] = 0;
}

/* Rounding each share could move a value on which all terms agree, which a mean must not do. */
LANES_LOOP void sum_terms(const struct block *block, float *sums, bool is_mean)
{
    _Alignas(sizeof(lanes)) float values[BLOCK], firsts[BLOCK];
    lane_bits differ[BLOCK / LANES];
    size_t count = block->count;
    bool has_begun = false;
    for (size_t term = 0; term < block->blend->count; term++) {
        float weight = (float)block->blend->terms[term].weight;
        /* No share is no share of an infinity either. */
        if (weight == 0)
            continue;
        load(block, term, has_begun ? values : firsts);
        for (size_t i = 0; !has_begun && i < count; i += LANES) {
            LANES_AT(sums + i) = weight * LANES_AT(firsts + i);
            differ[i / LANES] = (lane_bits){0};
        }
        for (size_t i = 0; has_begun && i < count; i += LANES) {
            LANES_AT(sums + i) = weight * LANES_AT(values + i) + LANES_AT(sums + i);
            differ[i / LANES] |= (lane_bits)(LANES_AT(values + i) - LANES_AT(firsts + i));
        }
        has_begun = true;
    }
    for (size_t i = 0; is_mean && has_begun && i < count; i += LANES) {
        /* Without AVX2, a comparison of so many lanes would be compiled for each by itself. */
        lane_bits agree = ((differ[i / LANES] & INT32_MAX) - 1) >> 31;
        LANES_AT(sums + i) = (lanes)((~agree & (lane_bits)LANES_AT(sums + i)) |
                                     (agree & (lane_bits)LANES_AT(firsts + i)));
    }
    if (!has_begun)
        memset(sums, 0, count * sizeof *sums);
}

/* Equal infinities, as in a mask, do not differ. */
LANES_LOOP void load_deltas(const struct block *block, size_t term, const float *base,
                            float *deltas)
{
    size_t count = block->count;
    load(block, term, deltas);
    for (size_t i = 0; i < count; i += LANES) {
        lanes value = LANES_AT(deltas + i), from = LANES_AT(base + i);
        LANES_AT(deltas + i) = LANES_WHERE(value != from, value - from);
    }
    if (blend_drops(block->blend->rule))
        drop_values(block->blend->terms[term].drop, block->first, count, deltas);
}

LANES_LOOP void add_deltas(const struct block *block, float *values)
{
    float base[BLOCK], deltas[BLOCK], sums[BLOCK] = {0};
    size_t count = block->count;
    load(block, 1, base);
    for (size_t term = 2; term < block->blend->count; term++) {
        float weight = (float)block->blend->terms[term].weight;
        if (weight == 0)
            continue;
        load_deltas(block, term, base, deltas);
        for (size_t i = 0; i < count; i += LANES)
            LANES_AT(sums + i) += weight * LANES_AT(deltas + i);
    }
    load(block, 0, values);
    for (size_t i = 0; i < count; i += LANES)
        LANES_AT(values + i) += LANES_AT(sums + i);
}

struct election {
    float total[BLOCK];
    float rises[BLOCK], rise_weights[BLOCK];
    float falls[BLOCK], fall_weights[BLOCK];
};

LANES_LOOP void cast_votes(const struct block *block, const struct blend_term *term,
                           const float *deltas, struct election *election)
{
    struct trim trim = block->blend->rule == BLEND_TIES ? term->trim : (struct trim){0};
    uint64_t equals_left = trim.end - min_u64(trim.end, block->first);
    int32_t equals_end = (int32_t)min_u64(equals_left, BLOCK), least = (int32_t)trim.least;
    lanes weight = (lanes){0} + (float)term->weight;
    lane_bits index = {0, 1, 2, 3, 4, 5, 6, 7};
    for (size_t i = 0; i < block->count; i += LANES, index += LANES) {
        lane_bits magnitude = (lane_bits)LANES_AT(deltas + i) & INT32_MAX;
        lane_bits kept = (magnitude > least) | ((magnitude == least) & (index < equals_end));
        lanes vote = LANES_WHERE(kept, weight * LANES_AT(deltas + i));
        LANES_AT(election->total + i) += vote;
        LANES_AT(election->rises + i) += LANES_WHERE(vote > 0, vote);
        LANES_AT(election->rise_weights + i) += LANES_WHERE(vote > 0, weight);
        LANES_AT(election->falls + i) += LANES_WHERE(vote < 0, vote);
        LANES_AT(election->fall_weights + i) += LANES_WHERE(vote < 0, weight);
    }
}

LANES_LOOP void add_elected(const struct block *block, float *values)
{
    float base[BLOCK], deltas[BLOCK];
    struct election election = {0};
    load(block, 1, base);
    for (size_t term = 2; term < block->blend->count; term++) {
        load_deltas(block, term, base, deltas);
        cast_votes(block, &block->blend->terms[term], deltas, &election);
    }
    load(block, 0, values);
    for (size_t i = 0; i < block->count; i += LANES) {
        lane_bits rises = LANES_AT(election.total + i) >= 0;
        lanes sum = LANES_WHERE(rises, LANES_AT(election.rises + i)) +
                    LANES_WHERE(~rises, LANES_AT(election.falls + i));
        lanes weight = LANES_WHERE(rises, LANES_AT(election.rise_weights + i)) +
                       LANES_WHERE(~rises, LANES_AT(election.fall_weights + i));
        weight += LANES_WHERE(weight == 0, (lanes){0} + 1);
        if (block->blend->rule == BLEND_TIES)
            sum /= weight;
        LANES_AT(values + i) += sum;
    }
}

LANES_LOOP void blend_floats(const struct block *block)
{
    _Alignas(sizeof(lanes)) float values[BLOCK];
    if (block->blend->rule == BLEND_SUM || block->blend->rule == BLEND_MEAN)
        sum_terms(block, values, block->blend->rule == BLEND_MEAN);
    else if (block->blend->rule == BLEND_DELTAS || block->blend->rule == BLEND_DARE)
        add_deltas(block, values);
    else
        add_elected(block, values);
    unify_nans(values, block->count);
    floats_store(block->blend->terms[0].dtype, values, block->count, elements_of(block, 0));
}

LANES_WIDE void blend_floats_widely(const struct block *block)
{
    blend_floats(block);
}

static double double_at(const struct block *block, size_t term, size_t index)
{
    const struct dtype *dtype = block->blend->terms[term].dtype;
    double value;
    decode_f64(dtype, elements_of(block, term) + index * dtype_width(dtype), 1, &value);
    return value;
}

static double sum_doubles(const struct block *block, size_t index)
{
    double sum = 0, first = 0;
    bool has_begun = false, are_equal = block->blend->rule == BLEND_MEAN;
    for (size_t term = 0; term < block->blend->count; term++) {
        if (block->blend->terms[term].weight == 0)
            continue;
        double value = double_at(block, term, index);
        first = has_begun ? first : value;
        has_begun = true;
        are_equal &= value - first == 0;
        sum += block->blend->terms[term].weight * value;
    }
    return are_equal ? first : sum;
}

static double change_of_doubles(const struct block *block, size_t index)
{
    bool elects = block->blend->rule == BLEND_TIES;
    double base = double_at(block, 1, index), total = 0, sums[2] = {0}, weights[2] = {0};
    for (size_t i = 2; i < block->blend->count; i++) {
        const struct blend_term *term = &block->blend->terms[i];
        double value = double_at(block, i, index), vote = term->weight * (value - base);
        uint32_t magnitude = trim_magnitude((float)value, (float)base);
        if (value == base || term->weight == 0)
            continue;
        if (elects && !trim_keeps(term->trim, magnitude, block->first + index))
            continue;
        if (blend_drops(block->blend->rule) && !drop_keeps(term->drop, block->first + index))
            continue;
        total += vote;
        sums[vote > 0] += vote;
        weights[vote > 0] += term->weight;
    }
    bool rises = total >= 0;
    if (block->blend->rule == BLEND_DARE_TIES)
        return sums[rises];
    return elects ? sums[rises] / (weights[rises] != 0 ? weights[rises] : 1) : total;
}

/* F64 weights are too rare to be worth vectors. */
static void blend_doubles(const struct block *block)
{
    double values[BLOCK];
    for (size_t i = 0; i < block->count; i++)
        values[i] = block->blend->rule == BLEND_SUM || block->blend->rule == BLEND_MEAN
                        ? sum_doubles(block, i)
                        : double_at(block, 0, i) + change_of_doubles(block, i);
    for (size_t i = 0; i < block->count; i++)
        values[i] = isnan(values[i]) ? NAN : values[i];
    memcpy(elements_of(block, 0), values, block->count * sizeof *values);
}

void blend_elements(const struct blend *blend, char *const *data, uint64_t first, size_t count)
{
    bool is_wide = vectors_are_wide();
    for (size_t done = 0; done < count; done += BLOCK) {
        struct block block = {blend, data, done, (size_t)min_u64(count - done, BLOCK),
                              first + done};
        if (blend->terms[0].dtype->id == DTYPE_F64)
            blend_doubles(&block);
        else if (is_wide)
            blend_floats_widely(&block);
        else
            blend_floats(&block);
    }
}
