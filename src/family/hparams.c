#include "family/hparams.h"

#include <float.h>
#include <math.h>

/* Far above any model's, and so low that a product of three fits in 64 bits. */
#define COUNT_LIMIT (1 << 20)
/* These two are never multiplied. */
#define LONG_COUNT_LIMIT INT32_MAX

void hparams_free(struct hparams *hp)
{
    arena_free(&hp->arena);
}

uint64_t hparam_in_layer(const struct hparams *hp, enum hparam id, size_t layer)
{
#define HP(name) hparam_in_layer(hp, HP_##name, layer)
    if (id < HP_STORED)
        return (uint64_t)hp->values[id];
    switch (id) {
    case HP_LAYER_HEAD:
        return HP(IS_FULL) && HP(FULL_HEAD) ? HP(FULL_HEAD) : HP(HEAD);
    case HP_LAYER_KV_HEADS:
        return HP(IS_FULL) && HP(FULL_KV_HEADS) ? HP(FULL_KV_HEADS) : HP(KV_HEADS);
    case HP_LAYER_FFN:
        return HP(DOUBLE_FFN) && !HP(HAS_KEYS) ? 2 * HP(FFN) : HP(FFN);
    case HP_QUERIES:
        return HP(HEADS) * HP(LAYER_HEAD);
    case HP_GATED_QUERIES:
        return 2 * HP(QUERIES);
    case HP_KEYS:
        return HP(LAYER_KV_HEADS) * HP(LAYER_HEAD);
    case HP_QKV:
        return HP(QUERIES) + 2 * HP(KEYS);
    case HP_TWO_FFN:
        return 2 * HP(FFN);
    case HP_TWO_EXPERT_FFN:
        return 2 * HP(EXPERT_FFN);
    case HP_LINEAR_VALUES:
        return HP(LINEAR_HEADS) * HP(LINEAR_HEAD);
    case HP_LINEAR_QKV:
        return 2 * HP(LINEAR_KEY_HEADS) * HP(LINEAR_HEAD) + HP(LINEAR_VALUES);
    case HP_LAYER_INPUTS:
        return HP(LAYERS) * HP(LAYER_INPUT);
    case HP_IS_LOCAL:
        return hp->is_local[layer];
    case HP_IS_FULL:
        return !hp->is_local[layer];
    case HP_HAS_KEYS:
        return layer + HP(SHARED_LAYERS) < HP(LAYERS);
    case HP_HAS_VALUES:
        return HP(HAS_KEYS) && !(HP(KEYS_ARE_VALUES) && HP(IS_FULL));
    default:
        assert(id == HP_ONE);
        return 1;
    }
#undef HP
}

static int limit_of(enum hparam id)
{
    switch (id) {
    case HP_LAYERS:
    case HP_SHARED_LAYERS:
        return FAMILY_LAYERS_MAX;
    case HP_EXPERTS:
    case HP_EXPERTS_USED:
        return FAMILY_EXPERTS_MAX;
    case HP_CONTEXT:
    case HP_WINDOW:
        return LONG_COUNT_LIMIT;
    default:
        return COUNT_LIMIT;
    }
}

bool hparam_set(struct hparams *hp, enum hparam id, double value, const char *what)
{
    assert(id < HP_STORED);
    if (hparam_is_real(id) && !(value >= 0 && value <= FLT_MAX))
        return FAIL(EINVAL, "%s is %g, but must be finite and not negative", what, value);
    if (!hparam_is_real(id) && !(value >= 0 && value <= limit_of(id) && value == floor(value)))
        return FAIL(EINVAL, "%s is %g, but must be a whole number of at most %d", what, value,
                    limit_of(id));
    hp->values[id] = value;
    return true;
}

bool hparams_complete(struct hparams *hp)
{
    double *values = hp->values;
    assert(values[HP_HEADS] > 0);
    if (values[HP_KV_HEADS] == 0)
        values[HP_KV_HEADS] = values[HP_HEADS];
    if (values[HP_HEAD] == 0)
        values[HP_HEAD] = floor(values[HP_WIDTH] / values[HP_HEADS]);
    if (values[HP_FFN] == 0 && values[HP_EXPERTS] == 0)
        values[HP_FFN] = 4 * values[HP_WIDTH];
    if (values[HP_HEAD] == 0 || hparam(hp, HP_HEADS) % hparam(hp, HP_KV_HEADS))
        return FAIL(EINVAL, "its number of attention heads does not fit its other sizes");
    if (values[HP_EXPERTS_USED] > values[HP_EXPERTS])
        return FAIL(EINVAL, "it uses more experts than it has");
    uint64_t groups = hparam(hp, HP_LINEAR_KEY_HEADS);
    return !groups || hparam(hp, HP_LINEAR_HEADS) % groups == 0 ||
           FAIL(EINVAL, "its linear attention has value heads that belong to no key head");
}

void hparams_set_period(struct hparams *hp, uint64_t period)
{
    for (size_t layer = 0; layer < hparam(hp, HP_LAYERS); layer++)
        hp->is_local[layer] = !period || (layer + 1) % period;
}

uint64_t hparams_period(const struct hparams *hp)
{
    uint64_t layers = hparam(hp, HP_LAYERS), period = 1;
    while (period <= layers && hp->is_local[period - 1])
        period++;
    if (period > layers)
        return max_u64(period, hp->family->period);
    for (size_t layer = 0; layer < layers; layer++)
        if (hp->is_local[layer] != ((layer + 1) % period != 0))
            return 0;
    return period;
}

uint64_t hparams_query_scalar(const struct hparams *hp)
{
    bool is_large = hparam(hp, HP_LAYERS) == hp->family->large_layers;
    return is_large ? hparam(hp, HP_WIDTH) / hparam(hp, HP_HEADS) : hparam(hp, HP_HEAD);
}
