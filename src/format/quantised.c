#include "format/quantised.h"

#include "base/map.h"

enum weight_dtype {
    ANY_DTYPE,
    /* Dense models use such names too, so only an integer or a float of at most 8 bits counts. */
    NARROW_DTYPE,
    /* Packed bytes may be labelled with any dtype, but then they stand in a single column. */
    NARROW_OR_COLUMN,
};

/* Two endings of one stem. An ending that starts with a letter is a whole part of the name. */
static const struct pairing {
    const char *scale, *weight;
    enum weight_dtype dtype;
} pairings[] = {
    /* FP8, ModelOpt, compressed-tensors and ComfyUI */
    {"weight_scale", "weight", ANY_DTYPE},
    {"weight_scale_2", "weight", ANY_DTYPE},
    {"weight_zero_point", "weight", ANY_DTYPE},
    {"scale_weight", "weight", ANY_DTYPE},
    {"_scale_inv", "", ANY_DTYPE},
    {"_scale", "", NARROW_DTYPE},
    {"scale", "weight", NARROW_DTYPE},
    {"input_scale", "weight", NARROW_DTYPE},
    {"scale_input", "weight", NARROW_DTYPE},
    {"weight_scale", "weight_packed", ANY_DTYPE},
    {"weight_global_scale", "weight_packed", ANY_DTYPE},
    {"weight_zero_point", "weight_packed", ANY_DTYPE},
    {"input_scale", "weight_packed", ANY_DTYPE},
    {"input_global_scale", "weight_packed", ANY_DTYPE},
    /* MXFP4 in gpt-oss */
    {"_scales", "_blocks", NARROW_DTYPE},
    /* GPTQ and AWQ */
    {"scales", "qweight", ANY_DTYPE},
    {"qzeros", "qweight", ANY_DTYPE},
    /* bitsandbytes */
    {".absmax", "", NARROW_OR_COLUMN},
    {".quant_map", "", NARROW_OR_COLUMN},
    {".nested_absmax", "", NARROW_OR_COLUMN},
    {".nested_quant_map", "", NARROW_OR_COLUMN},
    {"SCB", "weight", NARROW_DTYPE},
    /* MLX */
    {"scales", "weight", NARROW_DTYPE},
    {"biases", "weight", NARROW_DTYPE},
};

static bool has_ending(const char *name, const char *ending)
{
    if (!ends_with(name, ending))
        return false;
    size_t stem = strlen(name) - strlen(ending);
    return stem == 0 || name[stem - 1] == '.' || *ending == '.' || *ending == '_';
}

static bool is_narrow(const struct dtype *dtype)
{
    return dtype->bits <= 8 || dtype->kind == KIND_SIGNED || dtype->kind == KIND_UNSIGNED;
}

static bool may_be_quantised(const struct spec *weight, enum weight_dtype wanted)
{
    if (wanted == ANY_DTYPE || is_narrow(weight->dtype))
        return true;
    bool is_column = weight->rank == 1 || (weight->rank == 2 && weight->shape[1] == 1);
    return wanted == NARROW_OR_COLUMN && is_column;
}

static bool pair_with_weight(struct named_spec *scale, const struct pairing *pairing,
                             struct named_spec *tensors, const struct map *by_name)
{
    if (!has_ending(scale->name, pairing->scale))
        return true;
    AUTO_BUF struct buf name = {0};
    buf_add(&name, scale->name, strlen(scale->name) - strlen(pairing->scale));
    buf_str(&name, pairing->weight);
    if (!buf_ok(&name))
        return false;
    uint32_t position = map_get(by_name, name.data);
    if (position == NOT_FOUND)
        return true;
    struct named_spec *weight = &tensors[position];
    if (!may_be_quantised(weight->spec, pairing->dtype))
        return true;
    scale->role = QUANTISED_SCALE;
    /* A scale may have a scale of its own. */
    if (weight->role == QUANTISED_NOT)
        weight->role = QUANTISED_WEIGHT;
    return true;
}

bool quantised_find_roles(struct named_spec *tensors, size_t count)
{
    AUTO_MAP struct map by_name = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t twin;
        tensors[i].role = QUANTISED_NOT;
        if (!map_add(&by_name, tensors[i].name, i, &twin))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < COUNT_OF(pairings); j++)
            if (!pair_with_weight(&tensors[i], &pairings[j], tensors, &by_name))
                return false;
    return true;
}
