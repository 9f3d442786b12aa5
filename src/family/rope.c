#include "family/rope.h"

#include <float.h>
#include <math.h>

#include "family/elementary.h"

const char *const rope_kind_names[ROPE_KINDS] = {"default", "linear",   "yarn",
                                                 "llama3",  "longrope", "proportional"};

uint64_t rope_head(const struct hparams *hp)
{
    return hparam(hp, HP_FULL_HEAD) ? hparam(hp, HP_FULL_HEAD) : hparam(hp, HP_HEAD);
}

const char *rope_tensor_name(const struct rope *rope, size_t list)
{
    if (!rope->divisors[1])
        return "rope_freqs.weight";
    return list ? "rope_factors_short.weight" : "rope_factors_long.weight";
}

double yarn_scale(double factor, double slope)
{
    return factor > 1 ? 0.1 * slope * portable(OP_LOG, factor) + 1 : 1;
}

void llama3_divisors(const struct rope *rope, float *divisors)
{
    for (uint64_t i = 0; i < rope->size / 2; i++) {
        double exponent = (double)(2 * i) / (double)rope->size;
        double wavelength = 2 * M_PI * portable(OP_EXP, portable(OP_LOG, rope->theta) * exponent);
        double kept =
            (rope->original_context / wavelength - rope->slow) / (rope->fast - rope->slow);
        kept = fmin(fmax(kept, 0), 1);
        divisors[i] = (float)(1 / ((1 - kept) / rope->factor + kept));
    }
}

static bool is_usable(double value)
{
    return value >= FLT_MIN && value <= FLT_MAX;
}

bool rope_check_numbers(const struct hparams *hp)
{
    const struct rope *rope = &hp->rope;
    const double numbers[] = {rope->theta,     rope->local_theta, rope->factor,
                              rope->attention, rope->fast,        rope->slow};
    bool ok = rope->original_context >= 1 && rope->original_context <= INT32_MAX;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        ok &= is_usable(numbers[i]);
    for (size_t list = 0; list < COUNT_OF(rope->divisors); list++)
        for (uint64_t i = 0; rope->divisors[list] && i < rope->size / 2; i++)
            ok &= is_usable(rope->divisors[list][i]);
    return ok || FAIL(EINVAL, "a number of its rotary embedding is missing or out of range");
}

bool rope_check(const struct hparams *hp)
{
    const struct rope *rope = &hp->rope;
    if (!hp->family->ropes)
        return true;
    if (rope->kind == ROPE_YARN && (rope->fast != 32 || rope->slow != 1 || rope->factor < 1))
        return FAIL(EINVAL, "llama.cpp's YaRN has a \"beta_fast\" of 32, a \"beta_slow\" of 1 and "
                            "a \"factor\" of at least 1, and this one differs");
    if (rope->is_untruncated)
        return FAIL(EINVAL, "its YaRN has \"truncate\": false, but llama.cpp always truncates, "
                            "which gives other frequencies than the model was trained with; to "
                            "accept those, as any other GGUF of it does, set it to true");
    /* llama.cpp leaves a pair unrotated if its section has no room for it. */
    for (uint32_t i = 0; i < rope->sections[0] + rope->sections[1] + rope->sections[2]; i++)
        if (i >= 3 * rope->sections[i % 3])
            return FAIL(EINVAL, "llama.cpp cannot interleave its \"mrope_section\"");
    return true;
}
