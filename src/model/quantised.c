#include "model/quantised.h"

#include "base/text.h"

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
    enum scale_use use;
} pairings[] = {
    /* FP8, ModelOpt, compressed-tensors, ComfyUI and Mistral */
    {"weight_scale", "weight", ANY_DTYPE},
    {"weight_scale_2", "weight", ANY_DTYPE},
    {"weight_zero_point", "weight", ANY_DTYPE},
    {"weight_g_idx", "weight", ANY_DTYPE},
    {"scale_weight", "weight", ANY_DTYPE},
    {"qscale_weight", "weight", ANY_DTYPE},
    {"_scale_inv", "", ANY_DTYPE},
    {"_scale", "", NARROW_DTYPE},
    {"scale", "weight", NARROW_DTYPE},
    {"comfy_quant", "weight", NARROW_DTYPE, SCALE_TABLE},
    {"_activation_scale", "", NARROW_DTYPE, SCALE_ACTIVATIONS},
    {"weight_scale", "weight_packed", ANY_DTYPE},
    {"weight_global_scale", "weight_packed", ANY_DTYPE},
    {"weight_zero_point", "weight_packed", ANY_DTYPE},
    {"weight_g_idx", "weight_packed", ANY_DTYPE},
    {"weight_shape", "weight_packed", ANY_DTYPE, SCALE_SHAPE},
    {"input_scale", "weight_packed", ANY_DTYPE, SCALE_ACTIVATIONS},
    {"input_global_scale", "weight_packed", ANY_DTYPE, SCALE_ACTIVATIONS},
    /* MXFP4 in gpt-oss */
    {"_scales", "_blocks", NARROW_DTYPE},
    /* GPTQ and AWQ */
    {"scales", "qweight", ANY_DTYPE},
    {"qzeros", "qweight", ANY_DTYPE},
    {"g_idx", "qweight", ANY_DTYPE},
    /* AWQ scales the columns of the layer behind an activation, and keeps the factors with that. */
    {"act.scales", "dense_4h_to_h.qweight", ANY_DTYPE},
    {"act.scales", "down_proj.qweight", ANY_DTYPE},
    {"act.scales", "c_proj.qweight", ANY_DTYPE},
    {"act.scales", "fc_out.qweight", ANY_DTYPE},
    {"gelu_impl.scales", "dense_4h_to_h.qweight", ANY_DTYPE},
    /* bitsandbytes */
    {".absmax", "", NARROW_OR_COLUMN},
    {".quant_map", "", NARROW_OR_COLUMN, SCALE_TABLE},
    {".nested_absmax", "", NARROW_OR_COLUMN},
    {".nested_quant_map", "", NARROW_OR_COLUMN, SCALE_TABLE},
    {".quant_state.bitsandbytes__nf4", "", NARROW_OR_COLUMN, SCALE_SHAPE},
    {".quant_state.bitsandbytes__fp4", "", NARROW_OR_COLUMN, SCALE_SHAPE},
    {"SCB", "weight", NARROW_DTYPE},
    {"weight_format", "weight", NARROW_DTYPE, SCALE_TABLE},
    /* MLX */
    {"scales", "weight", NARROW_DTYPE},
    {"biases", "weight", NARROW_DTYPE},
    /* HQQ, quanto and torchao, which stfs does not decode */
    {"scale", "W_q", ANY_DTYPE},
    {"zero", "W_q", ANY_DTYPE},
    {"_scale", "_data", NARROW_DTYPE},
    {"_shift", "_data", NARROW_DTYPE},
    {"_scale", "_qdata", NARROW_DTYPE},
    {"_zero_point", "_qdata", NARROW_DTYPE},
};

const struct scale_name scale_names[] = {
    {"weight_scale", SIGN_OF_GROUP | SIGN_OF_SCALES},
    {"weight_scale_2", SIGN_OF_GROUP | SIGN_OF_SCALES},
    {"_scale_inv", SIGN_OF_GROUP | SIGN_OF_SCALES},
    {"scale_weight", SIGN_OF_GROUP | SIGN_OF_SCALES},
    {"qscale_weight", SIGN_OF_GROUP | SIGN_OF_SCALES},
    {"qzeros", SIGN_OF_GROUP | SIGN_OF_SCALES},
    {"SCB", SIGN_OF_GROUP | SIGN_OF_SCALES},
    {"scales", SIGN_OF_SCALES},
    {"_proj_scales", SIGN_OF_SCALES},
    {"_weight_scale", SIGN_OF_SCALES},
    {".absmax", SIGN_OF_SCALES},
    {"weight_global_scale", SIGN_OF_GROUP},
    {"weight_packed", SIGN_OF_GROUP},
    {"qweight", SIGN_OF_GROUP},
    {"g_idx", SIGN_OF_GROUP},
    {"pre_quant_scale", SIGN_OF_GROUP},
    {"nested_absmax", SIGN_OF_GROUP},
    {"quant_map", SIGN_OF_GROUP},
    {"comfy_quant", SIGN_OF_GROUP},
    {"input_scale", SIGN_OF_ACTIVATIONS},
    {"input_global_scale", SIGN_OF_ACTIVATIONS},
    {"input_zero_point", SIGN_OF_ACTIVATIONS},
    {"scale_input", SIGN_OF_ACTIVATIONS},
    {"output_scale", SIGN_OF_ACTIVATIONS},
    {"output_zero_point", SIGN_OF_ACTIVATIONS},
    {"activation_scale", SIGN_OF_ACTIVATIONS},
    {"_activation_scale", SIGN_OF_ACTIVATIONS},
    {"qscale_act", SIGN_OF_ACTIVATIONS},
    {NULL},
};

struct search {
    struct named_spec *tensors;
    size_t count;
    struct map by_name; /* made only once a name looks like a scale's */
    size_t lengths[COUNT_OF(pairings)];
};

bool has_ending(const char *name, const char *ending)
{
    if (!ends_with(name, ending))
        return false;
    size_t stem = strlen(name) - strlen(ending);
    return !stem || name[stem - 1] == '.' || !*ending || *ending == '.' || *ending == '_';
}

bool quantised_has_sign(const char *name, enum scale_sign sign)
{
    for (const struct scale_name *row = scale_names; row->ending; row++)
        if (row->signs & sign && has_ending(name, row->ending))
            return true;
    return false;
}

bool quantised_is_unrelated(const char *part)
{
    /* Biases, the scales of a key-value cache, and what routers keep. */
    return has_word("bias k_bias v_bias q_scale k_scale v_scale kv_scale prob_scale expert_bias "
                    "e_score_correction_bias tid2eid",
                    part);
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

static bool map_names(struct search *search)
{
    for (size_t i = 0; i < search->count; i++)
        if (!map_add(&search->by_name, search->tensors[i].name, i, NULL))
            return false;
    return true;
}

/* The name of the scale has the pairing's ending behind its first `stem` bytes. */
static bool pair_with_weight(struct search *search, struct named_spec *scale, size_t stem,
                             struct pairing pairing)
{
    AUTO_BUF struct buf name = {0};
    buf_add(&name, scale->name, stem);
    buf_str(&name, pairing.weight);
    if (!buf_ok(&name) || (!search->by_name.count && !map_names(search)))
        return false;
    uint32_t position = map_get(&search->by_name, name.data);
    if (position == NOT_FOUND)
        return true;
    struct named_spec *weight = &search->tensors[position];
    if (!may_be_quantised(weight->spec, pairing.dtype))
        return true;
    /* A scale may have a scale of its own. */
    if (weight->role == QUANTISED_NOT)
        weight->role = QUANTISED_WEIGHT;
    if (scale->weight)
        return true;
    scale->role = QUANTISED_SCALE;
    scale->weight = weight;
    scale->ending = pairing.scale;
    scale->use = pairing.use;
    scale->next = weight->scales;
    weight->scales = scale;
    return true;
}

static bool has_word_starting(const char *part, const char *start)
{
    for (const char *at = part; (at = strstr(at, start)); at++)
        if (at == part || at[-1] == '_')
            return true;
    return false;
}

/* Beside a narrow weight, what calls itself a scale is one, whoever made it. */
static bool pair_by_sense(struct search *search, struct named_spec *scale)
{
    const char *dot = strrchr(scale->name, '.'), *part = dot ? dot + 1 : scale->name;
    bool is_scale = has_word_starting(part, "scale") || has_word_starting(part, "qscale") ||
                    has_word_starting(part, "zero_point");
    if (!is_scale || quantised_is_unrelated(part))
        return true;
    bool is_of_activations = has_word_starting(part, "input") ||
                             has_word_starting(part, "output") || has_word_starting(part, "act");
    struct pairing pairing = {part, "weight", NARROW_DTYPE,
                              is_of_activations ? SCALE_ACTIVATIONS : SCALE_GRID};
    return pair_with_weight(search, scale, (size_t)(part - scale->name), pairing);
}

static bool pair(struct search *search, struct named_spec *scale)
{
    const char *name = scale->name;
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(pairings); i++) {
        const char *ending = pairings[i].scale;
        size_t stem = length - search->lengths[i];
        if (length < search->lengths[i] || name[stem] != *ending || !str_eq(name + stem, ending))
            continue;
        bool is_whole = !stem || name[stem - 1] == '.' || *ending == '.' || *ending == '_';
        if (is_whole && !pair_with_weight(search, scale, stem, pairings[i]))
            return false;
    }
    return scale->weight || pair_by_sense(search, scale);
}

bool quantised_find_roles(struct named_spec *tensors, size_t count)
{
    struct search search = {tensors, count};
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(pairings); i++)
        search.lengths[i] = strlen(pairings[i].scale);
    for (size_t i = 0; i < count; i++)
        tensors[i] = (struct named_spec){tensors[i].name, tensors[i].spec};
    for (size_t i = 0; ok && i < count; i++)
        ok = pair(&search, &tensors[i]);
    map_free(&search.by_name);
    return ok;
}

struct named_spec *quantised_roles_of(const struct model *model)
{
    struct named_spec *named = mem_zeroed(model->tensors.count, sizeof *named);
    if (!named)
        return NULL;
    VEC_EACH (tensor, &model->tensors)
        named[model_position(model, tensor)] = (struct named_spec){tensor->name, &tensor->spec};
    if (quantised_find_roles(named, model->tensors.count))
        return named;
    free(named);
    return NULL;
}
