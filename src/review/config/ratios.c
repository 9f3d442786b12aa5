#include "review/config/ratios.h"

/* Products of sizes this small fit into 64 bits, and no config has larger ones. */
static bool is_in_range(struct shift shift)
{
    const uint64_t limit = (uint64_t)1 << 20;
    return shift.before && shift.after && shift.before < limit && shift.after < limit;
}

static struct shift inverse(struct shift shift)
{
    return (struct shift){shift.after, shift.before};
}

static bool is_proportional(struct shift effect, struct shift cause)
{
    uint64_t left, right;
    return mul_u64(effect.before, cause.after, &left) &&
           mul_u64(effect.after, cause.before, &right) && left == right;
}

/* The effect is a whole multiple of the cause, plus something that stays. */
static bool is_linear(struct shift effect, struct shift cause)
{
    if (cause.after < cause.before) {
        effect = inverse(effect);
        cause = inverse(cause);
    }
    if (effect.after <= effect.before || cause.after == cause.before)
        return false;
    uint64_t step = cause.after - cause.before, growth = effect.after - effect.before;
    return growth % step == 0 && growth / step <= effect.before / cause.before;
}

bool shift_follows(struct shift effect, struct shift cause)
{
    /* The loader's default stands in for the side that the config lacks. */
    if (!cause.before)
        return cause.after && effect.after % cause.after == 0;
    if (!cause.after)
        return effect.before % cause.before == 0;
    return is_proportional(effect, cause) || is_proportional(effect, inverse(cause)) ||
           is_linear(effect, cause);
}

bool shift_follows_both(struct shift effect, struct shift one, struct shift other)
{
    if (!is_in_range(one) || !is_in_range(other))
        return false;
    struct shift product = {one.before * other.before, one.after * other.after};
    struct shift quotient = {one.before * other.after, one.after * other.before};
    struct shift sum = {one.before + other.before, one.after + other.after};
    /* Fused attention has the queries once, and the keys and values each. */
    struct shift fused = {sum.before + other.before, sum.after + other.after};
    return is_proportional(effect, product) || is_proportional(effect, quotient) ||
           is_linear(effect, sum) || is_linear(effect, fused);
}
