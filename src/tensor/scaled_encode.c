/*
 * Each inner loop has a fixed length and no branch, so that the compiler makes vector code of it
 * for any processor.
 */
#include "tensor/scaled_encode.h"

#include <math.h>

#include "tensor/scaled_rules.h"

enum { BATCH = 2048, STEP = SMALLEST_GROUP, PACKED_STEP = 64, MOST_GROUPS = BATCH / STEP };

const float nf4_values[NF4_CODES] = {-1,
                                     -0.696192801F,
                                     -0.525073051F,
                                     -0.394917488F,
                                     -0.284441382F,
                                     -0.18477343F,
                                     -0.0910500363F,
                                     0,
                                     0.0795802996F,
                                     0.160930201F,
                                     0.246112302F,
                                     0.337915242F,
                                     0.440709829F,
                                     0.562617004F,
                                     0.722956836F,
                                     1};

/* Values that are worked on together, filled up with zeros to whole groups and steps. */
struct batch {
    size_t count, groups; /* without the zeros */
    size_t padded, group;
    float values[BATCH], rounded[BATCH];
    float lows[MOST_GROUPS], highs[MOST_GROUPS];
    float stored[MOST_GROUPS], biases[MOST_GROUPS], operands[MOST_GROUPS], decoded[MOST_GROUPS];
    int32_t wide_codes[BATCH];
    uint8_t codes[BATCH];
};

static void begin_batch(struct batch *batch, const struct encoding *encoding, size_t left)
{
    size_t unit = (size_t)max_u64(encoding->group, PACKED_STEP);
    batch->count = (size_t)min_u64(left, BATCH);
    batch->padded = (batch->count + unit - 1) & ~(unit - 1);
    batch->group = encoding->group ? encoding->group : batch->padded;
    batch->groups = (size_t)div_round_up(batch->count, batch->group);
}

static void load_batch(struct batch *batch, const struct encoding *encoding, struct dense_run run,
                       size_t at)
{
    floats_load(encoding->dtype, (const char *)run.data + dtype_size(encoding->dtype, at),
                batch->count, batch->values);
    memset(batch->values + batch->count, 0, (batch->padded - batch->count) * sizeof(float));
}

typedef int16_t half_bits __attribute__((aligned(1), may_alias));

/*
 * The magnitudes of 16-bit floats are ordered as their bits, so only the largest are decoded.
 * Returns false for other dtypes, and for a short last group.
 */
LANES_LOOP bool find_peaks_of_halves(struct batch *batch, const struct encoding *encoding,
                                     struct dense_run run, size_t at)
{
    if (encoding->dtype->bits != 16 || batch->count != batch->groups * batch->group)
        return false;
    const half_bits *codes = (const half_bits *)run.data + at;
    int16_t peaks[MOST_GROUPS];
    for (size_t group = 0; group < batch->groups; group++) {
        int16_t most[STEP] = {0};
        for (const half_bits *end = codes + batch->group; codes < end; codes += STEP) {
            for (size_t i = 0; i < STEP; i++) {
                int16_t size = (int16_t)(codes[i] & INT16_MAX);
                most[i] = (int16_t)(size > most[i] ? size : most[i]);
            }
        }
        int16_t peak = 0;
        for (size_t i = 0; i < STEP; i++)
            peak = (int16_t)(most[i] > peak ? most[i] : peak);
        peaks[group] = peak;
    }
    floats_load(encoding->dtype, peaks, batch->groups, batch->highs);
    return true;
}

LANES_LOOP int32_t key_of(float value, bool is_signed)
{
    return is_signed ? ordered(bits_of(value)) : bits_of(value) & INT32_MAX;
}

LANES_LOOP void find_ranges(struct batch *batch, bool is_signed)
{
    for (size_t group = 0; group < batch->groups; group++) {
        const float *values = batch->values + group * batch->group;
        const float *end = values + batch->group;
        int32_t lows[LANES], highs[LANES], low = INT32_MAX, high = INT32_MIN;
        for (size_t i = 0; i < LANES; i++) {
            int32_t a = key_of(values[i], is_signed), b = key_of(values[LANES + i], is_signed);
            lows[i] = lower(a, b);
            highs[i] = higher(a, b);
        }
        while ((values += STEP) < end) {
            for (size_t i = 0; i < LANES; i++) {
                int32_t a = key_of(values[i], is_signed), b = key_of(values[LANES + i], is_signed);
                lows[i] = lower(lows[i], lower(a, b));
                highs[i] = higher(highs[i], higher(a, b));
            }
        }
        for (size_t i = 0; i < LANES; i++) {
            low = lower(low, lows[i]);
            high = higher(high, highs[i]);
        }
        if (is_signed)
            batch->lows[group] = float_of(ordered(low));
        batch->highs[group] = float_of(is_signed ? ordered(high) : high);
    }
}

LANES_LOOP void find_scales(enum code_rule rule, struct shared shared, struct batch *batch)
{
    for (size_t first = 0; first < batch->groups; first += LANES) {
        for (size_t i = 0; i < LANES; i++) {
            size_t at = first + i;
            struct scale scale = choose_scale(rule, shared, batch->lows[at], batch->highs[at]);
            batch->stored[at] = scale.stored;
            batch->biases[at] = scale.bias;
            batch->operands[at] = scale.operand;
            batch->decoded[at] = scale.decoded;
        }
    }
}

LANES_LOOP void find_codes(enum code_rule rule, struct shared shared, struct batch *batch)
{
    for (size_t group = 0, at = 0; group < batch->groups; group++) {
        float operand = batch->operands[group], bias = batch->biases[group];
        for (size_t end = at + batch->group; at < end; at += LANES)
            for (size_t i = 0; i < LANES; i++)
                batch->wide_codes[at + i] = code_of(
                    rule, shared, in_units(rule, shared, batch->values[at + i], operand, bias));
    }
    for (size_t at = 0; at < batch->count; at += PACKED_STEP)
        for (size_t i = 0; i < PACKED_STEP; i++)
            batch->codes[at + i] = (uint8_t)batch->wide_codes[at + i];
}

/* What a reader makes of the codes, without the way through them. */
LANES_LOOP void find_rounded(enum code_rule rule, struct shared shared, struct batch *batch)
{
    for (size_t group = 0, at = 0; group < batch->groups; group++) {
        float operand = batch->operands[group], scale = batch->decoded[group];
        float bias = batch->biases[group], stored_bias = in_own_dtype(shared, bias);
        for (size_t end = at + batch->group; at < end; at += LANES) {
            for (size_t i = 0; i < LANES; i++) {
                float units = in_units(rule, shared, batch->values[at + i], operand, bias);
                float value = in_own_dtype(shared, level_of(rule, shared, units) * scale);
                batch->rounded[at + i] =
                    rule == CODES_AFFINE ? in_own_dtype(shared, value + stored_bias) : value;
            }
        }
    }
    memset(batch->rounded + batch->count, 0, (batch->padded - batch->count) * sizeof(float));
}

/* bitsandbytes divides a short last group by its scale, and multiplies the others by the inverse.
 */
static void redo_short_group(struct batch *batch)
{
    size_t last = batch->groups - 1;
    float scale = batch->stored[last] = at_least(batch->highs[last], 1e-38F);
    for (size_t i = last * batch->group; i < batch->count; i++)
        batch->codes[i] = (uint8_t)nf4_code(batch->values[i] / scale);
}

LANES_LOOP void pack_nibbles(const struct batch *batch, bool is_high_first, uint8_t *to)
{
    uint8_t packed[BATCH / 2];
    for (size_t at = 0; 2 * at < batch->count; at += PACKED_STEP / 2) {
        const uint8_t *codes = batch->codes + 2 * at;
        for (size_t i = 0; i < PACKED_STEP / 2; i++) {
            uint8_t first = codes[2 * i], second = codes[2 * i + 1];
            packed[at + i] = (uint8_t)(is_high_first ? first << 4 | second : second << 4 | first);
        }
    }
    memcpy(to, packed, (size_t)div_round_up(batch->count, 2));
}

/* One run as it is being encoded. */
struct encoder {
    const struct encoding *encoding;
    struct shared shared;
    struct dense_run run;
    struct batch batch;
};

LANES_LOOP void add_error(const struct batch *batch, struct rounding_error *error)
{
    lanes values[2] = {{0}}, errors[2] = {{0}};
    for (size_t i = 0; i < batch->padded; i += (size_t)2 * LANES) {
#pragma GCC unroll 2
        for (size_t half = 0; half < 2; half++) {
            lanes value = LANES_AT(batch->values + i + half * LANES);
            lanes gap = value - LANES_AT(batch->rounded + i + half * LANES);
            values[half] += value * value;
            errors[half] += gap * gap;
        }
    }
    lanes all_values = values[0] + values[1], all_errors = errors[0] + errors[1];
    for (size_t i = 0; i < LANES; i++) {
        error->values += all_values[i];
        error->errors += all_errors[i];
    }
}

/* Only F16 needs this: in the other dtypes the sums of squares overflow long before the values. */
LANES_LOOP bool overflows(const struct encoder *encoder)
{
    const struct batch *batch = &encoder->batch;
    struct shared shared = encoder->shared;
    int32_t most = 0;
    /* MLX rounds a product before it adds the bias. */
    for (size_t i = 0; encoder->encoding->rule == CODES_AFFINE && i < batch->groups; i++)
        most = higher(most, key_of(batch->decoded[i] * (float)shared.top, false));
    for (size_t at = 0; at < batch->padded; at += PACKED_STEP)
        for (size_t i = 0; i < PACKED_STEP; i++)
            most = higher(most, key_of(batch->rounded[at + i], false));
    return most > bits_of(shared.own.largest);
}

LANES_LOOP void hand_over_rounded(struct encoder *encoder, size_t at)
{
    const struct dtype *dtype = encoder->encoding->dtype;
    struct batch *batch = &encoder->batch;
    if (encoder->run.rounded) {
        unify_nans(batch->rounded, batch->count);
        floats_store(dtype, batch->rounded, batch->count,
                     (char *)encoder->run.rounded + dtype_size(dtype, at));
    }
    if (encoder->run.error)
        add_error(batch, encoder->run.error);
    if (encoder->run.error && encoder->shared.is_f16 && overflows(encoder))
        encoder->run.error->errors = INFINITY;
}

static void store_scales(const struct encoder *encoder, size_t first)
{
    const struct dtype *dtype = encoding_scale_dtype(encoder->encoding);
    const struct batch *batch = &encoder->batch;
    size_t offset = (size_t)dtype_size(dtype, first);
    if (encoder->run.scales)
        floats_store(dtype, batch->stored, batch->groups, (char *)encoder->run.scales + offset);
    if (encoder->run.biases)
        floats_store(dtype, batch->biases, batch->groups, (char *)encoder->run.biases + offset);
}

LANES_LOOP void encode_batch(enum code_rule rule, struct encoder *encoder, size_t at)
{
    const struct encoding *encoding = encoder->encoding;
    const struct dense_run *run = &encoder->run;
    struct batch *batch = &encoder->batch;
    size_t first = encoding->group ? at / encoding->group : 0;
    bool has_peaks =
        run->peaks || (rule != CODES_AFFINE && find_peaks_of_halves(batch, encoding, *run, at));
    if (run->peaks)
        memcpy(batch->highs, run->peaks + first, batch->groups * sizeof(float));
    if (!has_peaks || run->codes || run->rounded || run->error)
        load_batch(batch, encoding, *run, at);
    if (!has_peaks)
        find_ranges(batch, rule == CODES_AFFINE);
    find_scales(rule, encoder->shared, batch);
    if (run->codes)
        find_codes(rule, encoder->shared, batch);
    if (run->rounded || run->error)
        find_rounded(rule, encoder->shared, batch);
    if (rule == CODES_NF4 && batch->count % batch->group)
        redo_short_group(batch);
    if (run->codes && encoding->bits == 8)
        memcpy(run->codes + at, batch->codes, batch->count);
    else if (run->codes)
        pack_nibbles(batch, rule == CODES_NF4 || rule == CODES_COMFY_NVFP4, run->codes + at / 2);
    store_scales(encoder, first);
}

#define RULE_CASE(rule)                  \
    case rule:                           \
        encode_batch(rule, encoder, at); \
        break

LANES_LOOP void encode_loop(struct encoder *encoder)
{
    for (size_t at = 0; at < encoder->run.count; at += BATCH) {
        begin_batch(&encoder->batch, encoder->encoding, encoder->run.count - at);
        switch (encoder->encoding->rule) {
            RULE_CASE(CODES_FP8_ROWS);
            RULE_CASE(CODES_FP8_BLOCKS);
            RULE_CASE(CODES_INTEGERS);
            RULE_CASE(CODES_NVFP4);
            RULE_CASE(CODES_MXFP4);
            RULE_CASE(CODES_NF4);
            RULE_CASE(CODES_AFFINE);
            RULE_CASE(CODES_COMFY_FP8);
        default:
            encode_batch(CODES_COMFY_NVFP4, encoder, at);
        }
        if (encoder->run.rounded || encoder->run.error)
            hand_over_rounded(encoder, at);
    }
}

LANES_WIDE void encode_wide(struct encoder *encoder)
{
    encode_loop(encoder);
}

/* Where the maker's rounding to F16 would leave no usable scale, it is left out. */
static void find_outer_scale(struct shared *shared, const struct encoding *encoding)
{
    float peak = encoding->peak;
    if (encoding->rule == CODES_NVFP4) {
        float inverse = narrow(shared->own, 1 / peak);
        shared->outer = narrow(shared->own, inverse * (E4M3_LARGEST * E2M1_LARGEST));
        shared->outer = isfinite(shared->outer) ? shared->outer : 1;
        return;
    }
    bool has_bytes = is_fp8(encoding->rule);
    float exact = peak / (has_bytes ? E4M3_LARGEST : E4M3_LARGEST * E2M1_LARGEST);
    shared->outer = narrow(shared->own, exact);
    shared->outer_factor = narrow(shared->own, 1 / shared->outer);
    if (has_bytes ? isfinite(shared->outer_factor) : shared->outer > 0)
        return;
    shared->outer = isnormal(exact) ? exact : 1;
    shared->outer_factor = 1 / shared->outer;
}

static struct shared shared_of(const struct encoding *encoding)
{
    struct shared shared = {{.largest = INFINITY}, 0x1p-23F};
    if (encoding->dtype->id == DTYPE_BF16)
        shared = (struct shared){GRID(-126, 7, INFINITY), 0x1p-7F};
    if (encoding->dtype->id == DTYPE_F16)
        shared = (struct shared){GRID(-14, 10, 65504), 0x1p-10F, true};
    shared.top = (1 << encoding->bits) - 1;
    find_outer_scale(&shared, encoding);
    return shared;
}

float encoding_outer_scale(const struct encoding *encoding)
{
    return shared_of(encoding).outer;
}

const struct dtype *encoding_scale_dtype(const struct encoding *encoding)
{
    switch (encoding->rule) {
    case CODES_FP8_ROWS:
    case CODES_INTEGERS:
    case CODES_AFFINE:
        return encoding->dtype;
    case CODES_NVFP4:
    case CODES_COMFY_NVFP4:
        return &dtypes[DTYPE_F8_E4M3];
    case CODES_MXFP4:
        return &dtypes[DTYPE_F8_E8M0];
    default:
        return &dtypes[DTYPE_F32];
    }
}

void encode_scaled(const struct encoding *encoding, struct dense_run run)
{
    struct encoder encoder;
    assert(run.peaks || (run.data && encoding->group));
    encoder.encoding = encoding;
    encoder.shared = shared_of(encoding);
    encoder.run = run;
    memset(encoder.batch.lows, 0, sizeof encoder.batch.lows);
    memset(encoder.batch.highs, 0, sizeof encoder.batch.highs);
    if (vectors_are_wide())
        encode_wide(&encoder);
    else
        encode_loop(&encoder);
}

LANES_LOOP void raise_peaks_loop(const struct encoding *encoding, struct dense_run run,
                                 float *peaks)
{
    struct batch batch;
    for (size_t at = 0; at < run.count; at += BATCH) {
        float *own = peaks + (encoding->group ? at / encoding->group : 0);
        begin_batch(&batch, encoding, run.count - at);
        if (!find_peaks_of_halves(&batch, encoding, run, at)) {
            load_batch(&batch, encoding, run, at);
            find_ranges(&batch, false);
        }
        for (size_t i = 0; i < batch.groups; i++)
            own[i] = at_least(own[i], batch.highs[i]);
    }
}

LANES_WIDE void raise_peaks_wide(const struct encoding *encoding, struct dense_run run,
                                 float *peaks)
{
    raise_peaks_loop(encoding, run, peaks);
}

void encode_raise_peaks(const struct encoding *encoding, const void *data, size_t count,
                        float *peaks)
{
    assert(data);
    if (vectors_are_wide())
        raise_peaks_wide(encoding, (struct dense_run){data, count}, peaks);
    else
        raise_peaks_loop(encoding, (struct dense_run){data, count}, peaks);
}
