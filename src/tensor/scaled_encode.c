/*
 * Each inner loop has a fixed length and no branch, so that the compiler makes vector code of it
 * for any processor. That is why floats are compared and chosen by their bits.
 */
#include "tensor/scaled_encode.h"

#include <math.h>

#include "tensor/lanes.h"

enum { BATCH = 2048, STEP = SMALLEST_GROUP, PACKED_STEP = 64, MOST_GROUPS = BATCH / STEP };
enum { MANTISSA_BITS = 23, BIAS = 127, EXPONENT = 0x7F800000 };
#define E4M3_LARGEST 448.0F
#define E2M1_LARGEST 6.0F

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

LANES_LOOP int32_t bits_of(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

LANES_LOOP float float_of(int32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

LANES_LOOP int32_t lower(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

LANES_LOOP int32_t higher(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

LANES_LOOP float pick(int32_t condition, float yes, float no)
{
    return float_of((-condition & bits_of(yes)) | (~-condition & bits_of(no)));
}

LANES_LOOP float at_least(float size, float least)
{
    return float_of(higher(bits_of(size), bits_of(least)));
}

/* The magnitude, but at most that. */
LANES_LOOP float size_within(float value, float most)
{
    return float_of(lower(bits_of(value) & INT32_MAX, bits_of(most)));
}

/* Bits that are ordered as the floats are. Applied twice, it gives the floats' bits again. */
LANES_LOOP int32_t ordered(int32_t bits)
{
    return bits ^ (-(bits < 0) & INT32_MAX);
}

/* A narrow float. Adding a power of two whose last bit is its step rounds to it, to even. */
struct grid {
    int32_t least_exponent, to_step; /* as bits */
    int32_t mask;                    /* 0 for F32, which needs no rounding */
    float largest;
};

#define GRID(least, mantissa, largest)                \
    ((struct grid){((least) + BIAS) << MANTISSA_BITS, \
                   (MANTISSA_BITS - (mantissa)) << MANTISSA_BITS, -1, largest})
#define E4M3 GRID(-6, 3, E4M3_LARGEST)
#define E2M1 GRID(0, 1, E2M1_LARGEST)

LANES_LOOP int32_t exponent_on(struct grid grid, float size)
{
    return higher(bits_of(size) & EXPONENT, grid.least_exponent);
}

/* For a magnitude below 2^100. */
LANES_LOOP float snap(struct grid grid, float size)
{
    float shift = float_of((exponent_on(grid, size) + grid.to_step) & grid.mask);
    return (size + shift) - shift;
}

/* For any magnitude. Those that no real weight has stay as they are, unless they overflow. */
LANES_LOOP float narrow(struct grid grid, float size)
{
    float rounded = pick(size < 0x1p100F, snap(grid, size_within(size, 0x1p100F)), size);
    return pick(rounded > grid.largest, INFINITY, rounded);
}

LANES_LOOP int32_t float_code(struct grid grid, float size, bool is_negative, int32_t sign)
{
    int32_t exponent = exponent_on(grid, size), shift = exponent + grid.to_step;
    int32_t steps = bits_of(size + float_of(shift)) - shift;
    int32_t code = steps + ((exponent - grid.least_exponent) >> (grid.to_step >> MANTISSA_BITS));
    return code | (-is_negative & sign);
}

/* For a magnitude below 2^22. */
LANES_LOOP int32_t nearest_integer(float value)
{
    return bits_of(value + 0x1.8p23F) - bits_of(0x1.8p23F);
}

/* What all groups of a tensor share. */
struct shared {
    struct grid own; /* of the values' dtype */
    float epsilon;
    int32_t is_f16;
    int32_t top; /* the highest code */
    float outer, outer_factor;
};

struct scale {
    float stored, bias;
    float operand; /* what the values are divided or multiplied by */
    float decoded; /* what a reader multiplies the codes by */
};

LANES_LOOP struct scale even_scale(struct shared shared, float peak, float largest)
{
    float scale = narrow(shared.own, peak / largest);
    scale = pick(scale == 0, shared.epsilon, scale);
    return (struct scale){scale, 0, scale, scale};
}

/* The exponent is raised from a significand of 1.75 on. In F16 the maker goes by that type's bits.
 */
LANES_LOOP struct scale power_of_two_scale(struct shared shared, float peak)
{
    int32_t exponent =
        higher(((bits_of(size_within(peak, INFINITY)) + 0x200000) >> MANTISSA_BITS) - 2, 0);
    float scale = at_least(float_of(exponent << MANTISSA_BITS), 0x1p-127F);
    float of_subnormal = pick(peak < 0x1.8p-15F, 1, 0x1p-16F);
    scale = pick(shared.is_f16 & (peak < 0x1p-14F), of_subnormal, scale);
    return (struct scale){scale, 0, scale, scale};
}

/* MLX puts a code exactly on the end of the range that is further from zero, and one on zero. */
LANES_LOOP struct scale affine_scale(struct shared shared, float low, float high)
{
    int32_t starts_low = fabsf(low) > fabsf(high);
    float step = at_least((high - low) / (float)shared.top, 1e-7F);
    float edge = pick(starts_low, low, high);
    step = pick(starts_low, step, -step);
    float exact = edge / step, size = fabsf(exact);
    float steps = copysignf(pick(size < 0x1p23F, (size + 0x1p23F) - 0x1p23F, size), exact);
    step = pick(steps == 0, step, edge / steps);
    return (struct scale){step, pick(steps == 0, 0, edge), step,
                          copysignf(narrow(shared.own, fabsf(step)), step)};
}

/* For all rules but MLX's, `high` is the largest magnitude. */
LANES_LOOP struct scale choose_scale(enum code_rule rule, struct shared shared, float low,
                                     float high)
{
    float scale;
    switch (rule) {
    case CODES_FP8_ROWS:
        return even_scale(shared, high, E4M3_LARGEST);
    case CODES_INTEGERS:
        return even_scale(shared, high, (float)shared.top / 2);
    case CODES_FP8_BLOCKS:
        scale = pick(high == 0, 1, 1 / high * E4M3_LARGEST);
        return (struct scale){1 / scale, 0, scale, 1 / scale};
    case CODES_NVFP4:
        scale = shared.outer * narrow(shared.own, high / E2M1_LARGEST);
        scale = snap(E4M3, size_within(scale, E4M3_LARGEST));
        scale = pick(scale == 0, 0.125F, scale);
        return (struct scale){scale, 0, scale / shared.outer, scale / shared.outer};
    case CODES_MXFP4:
        return power_of_two_scale(shared, high);
    case CODES_NF4:
        return (struct scale){high, 0, 1 / at_least(high, 1e-38F), high};
    case CODES_AFFINE:
        return affine_scale(shared, low, high);
    case CODES_COMFY_FP8:
        return (struct scale){shared.outer, 0, shared.outer_factor, shared.outer};
    default:
        scale = snap(E4M3, size_within(high / E2M1_LARGEST / shared.outer, E4M3_LARGEST));
        return (struct scale){scale, 0, scale * shared.outer, scale * shared.outer};
    }
}

LANES_LOOP int32_t nf4_code(float value)
{
    int32_t code = 0;
#pragma GCC unroll 16
    for (size_t i = 1; i < NF4_CODES; i++)
        code += value > (nf4_values[i - 1] + nf4_values[i]) / 2;
    return code;
}

/* The value in units of its scale, within the range of the codes. The makers round it so far. */
LANES_LOOP float in_units(enum code_rule rule, struct shared shared, float value, float operand,
                          float bias)
{
    bool multiplies = rule == CODES_FP8_BLOCKS || rule == CODES_NF4 || rule == CODES_COMFY_FP8;
    float x =
        multiplies ? value * operand : (rule == CODES_AFFINE ? value - bias : value) / operand;
    switch (rule) {
    case CODES_FP8_ROWS:
    case CODES_COMFY_FP8:
        return copysignf(snap(shared.own, size_within(x, E4M3_LARGEST)), x);
    case CODES_FP8_BLOCKS:
        return copysignf(size_within(x, E4M3_LARGEST), x);
    case CODES_INTEGERS:
        return copysignf(snap(shared.own, size_within(x, 256)), x);
    case CODES_AFFINE:
        return float_of(lower(higher(bits_of(x), 0), bits_of((float)shared.top)));
    case CODES_NVFP4:
        return copysignf(size_within(x, E2M1_LARGEST), x);
    case CODES_MXFP4:
        return copysignf(snap(shared.own, size_within(x, E2M1_LARGEST)), x);
    case CODES_NF4:
        return x;
    default:
        return pick(operand != 0, copysignf(size_within(x, E2M1_LARGEST), x), 0);
    }
}

LANES_LOOP bool is_fp8(enum code_rule rule)
{
    return rule == CODES_FP8_ROWS || rule == CODES_FP8_BLOCKS || rule == CODES_COMFY_FP8;
}

LANES_LOOP int32_t code_of(enum code_rule rule, struct shared shared, float units)
{
    if (is_fp8(rule))
        return float_code(E4M3, fabsf(units), bits_of(units) < 0, 0x80);
    if (rule == CODES_INTEGERS)
        return lower(higher(nearest_integer(units) + (shared.top + 1) / 2, 0), shared.top);
    if (rule == CODES_AFFINE)
        return nearest_integer(units);
    if (rule == CODES_NF4)
        return nf4_code(units);
    return float_code(E2M1, fabsf(units),
                      rule == CODES_COMFY_NVFP4 ? bits_of(units) < 0 : units < 0, 0x8);
}

/* The number that the code stands for. */
LANES_LOOP float level_of(enum code_rule rule, struct shared shared, float units)
{
    int32_t zero = rule == CODES_INTEGERS ? (shared.top + 1) / 2 : 0;
    if (rule == CODES_INTEGERS || rule == CODES_AFFINE)
        return (float)(code_of(rule, shared, units) - zero);
    if (rule == CODES_NF4)
        return nf4_values[nf4_code(units)];
    return copysignf(snap(is_fp8(rule) ? E4M3 : E2M1, fabsf(units)), units);
}

/* To the values' dtype, for a magnitude below 2^100. The shift leaves room for either sign. */
LANES_LOOP float in_own_dtype(struct shared shared, float value)
{
    uint32_t power = (uint32_t)exponent_on(shared.own, value) + (uint32_t)shared.own.to_step;
    float shift = float_of((int32_t)(power | 1U << (MANTISSA_BITS - 1)) & shared.own.mask);
    return (value + shift) - shift;
}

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
