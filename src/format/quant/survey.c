#include "format/quant/survey.h"

#include "format/quant/scheme.h"
#include "format/quantised.h"

/* Names are put together in buffers of PATH_MAX, and no real model comes near this. */
enum { NAME_LIMIT = PATH_MAX - 64 };

static const struct method {
    const char *name;
    settings_checker *check;
} methods[] = {
    {"fp8"},
    {"fbgemm_fp8"},
    {"mxfp8"},
    {"mxfp4"},
    {"comfy"},
    {"bitsandbytes"},
    {"modelopt", check_modelopt},
    {"gptq", check_gptq},
    {"awq", check_awq},
    {"compressed-tensors", check_compressed},
    {"mlx", check_mlx},
};

/* The first row counts whose two endings a stem has. A row without a method needs no config. */
static const struct scheme {
    const char *method, *codes, *scales;
    scheme_describer *describe;
    bool makes_linear; /* its maker turns GPT-2's Conv1D into a linear layer first */
} schemes[] = {
    {"comfy", "weight", "weight_scale", describe_comfy},
    {"modelopt", "weight", "weight_scale", describe_modelopt},
    {"compressed-tensors", "weight", "weight_scale", describe_compressed},
    {"compressed-tensors", "weight_packed", "weight_scale", describe_compressed},
    {"gptq", "qweight", "scales", describe_gptq, true},
    {"awq", "qweight", "scales", describe_awq, true},
    {"mlx", "weight", "scales", describe_mlx, true},
    {"fp8", "weight", "scale", describe_fp8},
    {NULL, "weight", "weight_scale", describe_fp8},
    {NULL, "weight", "scale_weight", describe_fp8},
    {NULL, "weight", "weight_scale_inv", describe_fp8},
    {NULL, "", "_scale_inv", describe_fp8},
    {NULL, "_blocks", "_scales", describe_gpt_oss},
    {NULL, "", ".absmax", describe_bnb_4bit, true},
    {NULL, "weight", "SCB", describe_bnb_int8, true},
};

/* These go with a group but say nothing about its weight. */
static const char *const extras[] = {
    "input_scale",  "input_global_scale", "input_zero_point", "scale_input",
    "output_scale", "output_zero_point",  "activation_scale", "_activation_scale",
};

/* A tensor with such an ending outside any group is a part of one that is missing or not known. */
static const char *const telltales[] = {
    "weight_scale",
    "weight_scale_2",
    "weight_global_scale",
    "_scale_inv",
    "scale_weight",
    "weight_packed",
    "qweight",
    "qzeros",
    "g_idx",
    "pre_quant_scale",
    "nested_absmax",
    "quant_map",
    "comfy_quant",
    "SCB",
};

static bool has_ending(const char *name, const char *ending)
{
    if (!ends_with(name, ending))
        return false;
    size_t stem = strlen(name) - strlen(ending);
    return !stem || name[stem - 1] == '.' || !*ending || *ending == '.' || *ending == '_';
}

static bool check_method(const struct quant_config *config)
{
    if (!config->method)
        return true;
    for (const struct method *method = methods; method < methods + COUNT_OF(methods); method++)
        if (str_eq(method->name, config->method))
            return !method->check || method->check(&config->settings);
    return settings_refuse(&config->settings, "quant_method");
}

/* Returns the scales that make this tensor the codes of such a group, or NULL. */
static const struct tensor *find_scales(const struct finding *blank, const struct scheme *scheme,
                                        const struct tensor *codes)
{
    const char *method = blank->config->method;
    char name[PATH_MAX];
    if (scheme->method && !(method && str_eq(method, scheme->method)))
        return NULL;
    if (!has_ending(codes->name, scheme->codes) || strlen(codes->name) > NAME_LIMIT)
        return NULL;
    char *end = mempcpy(name, codes->name, strlen(codes->name) - strlen(scheme->codes));
    memcpy(end, scheme->scales, strlen(scheme->scales) + 1);
    return source_find(blank->source, name);
}

/* These models of transformers keep such weights as [inputs, outputs]. */
static bool is_conv1d(const struct finding *finding)
{
    static const char *const models[] = {"gpt2", "openai-gpt", "imagegpt", "decision_transformer"};
    static const char *const weights[] = {"c_attn.weight", "q_attn.weight", "c_proj.weight",
                                          "c_fc.weight"};
    bool has_such = false, is_such = false;
    for (size_t i = 0; i < COUNT_OF(models); i++)
        has_such |= settings_is(&finding->config->model, "model_type", models[i]);
    for (size_t i = 0; i < COUNT_OF(weights); i++)
        is_such |= has_ending(finding->group.name, weights[i]);
    return has_such && is_such && finding->group.spec.rank == 2;
}

static bool transpose(struct finding *finding)
{
    struct spec *spec = &finding->group.spec;
    uint64_t *shape = arena_alloc(finding->arena, 2 * sizeof *shape);
    if (!shape)
        return false;
    shape[0] = spec->shape[1];
    shape[1] = spec->shape[0];
    spec->shape = shape;
    finding->group.is_transposed = true;
    return true;
}

static bool add_group(struct survey *survey, struct finding finding, const struct scheme *scheme)
{
    const char *name = finding.codes->name;
    finding.stem = arena_copy(finding.arena, name, strlen(name) - strlen(scheme->codes));
    finding.group.name = name;
    if (!finding.stem)
        return false;
    take(&finding, scheme->codes);
    take(&finding, scheme->scales);
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        take(&finding, extras[i]);
    if (!scheme->describe(&finding) || !group_fit(&finding.group))
        return FAIL_IN("tensor \"%.300s\"", name);
    if (scheme->makes_linear && is_conv1d(&finding) && !transpose(&finding))
        return false;
    const struct tensor *twin = source_find(finding.source, finding.group.name);
    if (twin && twin != finding.codes)
        return FAIL(EINVAL, "\"%.300s\" is there both dense and quantised", twin->name);
    return VEC_PUSH(&survey->groups, finding.group);
}

static bool refuse_unplaced(const struct quant_config *config, const struct tensor *tensor)
{
    if (config->method)
        return FAIL(EINVAL,
                    "tensor \"%.300s\" looks quantised, but is in no whole group that stfs knows "
                    "for the method \"%s\"",
                    tensor->name, config->method);
    return FAIL(EINVAL,
                "tensor \"%.300s\" looks quantised, but its tensors alone do not tell how; put the "
                "model's config.json beside it",
                tensor->name);
}

/* ModelOpt's NVFP4 and ComfyUI's have the same names and shapes, for one. */
static bool needs_config(const struct scheme *scheme, const struct finding *finding)
{
    return scheme->describe == describe_fp8 && !finding->config->method &&
           finding->codes->spec.dtype->kind != KIND_FLOAT;
}

static bool try_as_codes(struct survey *survey, struct finding finding, const struct tensor *tensor)
{
    finding.codes = tensor;
    for (const struct scheme *scheme = schemes; scheme < schemes + COUNT_OF(schemes); scheme++) {
        finding.scales = find_scales(&finding, scheme, tensor);
        if (!finding.scales)
            continue;
        return needs_config(scheme, &finding) ? refuse_unplaced(finding.config, tensor)
                                              : add_group(survey, finding, scheme);
    }
    return true;
}

static bool find_roles(const struct source *source, struct named_spec *named)
{
    for (size_t i = 0; i < source->tensors.count; i++) {
        const struct tensor *tensor = &source->tensors.items[i];
        named[i] = (struct named_spec){tensor->name, &tensor->spec};
    }
    return quantised_find_roles(named, source->tensors.count);
}

static bool is_stray(const struct quant_config *config, const struct tensor *tensor)
{
    for (size_t i = 0; i < COUNT_OF(telltales); i++)
        if (has_ending(tensor->name, telltales[i]))
            return true;
    /* ComfyUI also stores FP8 without a scale. For the others, the scale is then elsewhere. */
    if (!config->method || str_eq(config->method, "comfy") || tensor->spec.rank < 2)
        return false;
    const struct dtype *dtype = tensor->spec.dtype;
    if ((dtype->bits <= 8 && dtype->kind == KIND_FLOAT) || has_ending(tensor->name, "scales"))
        return true;
    bool is_packed = dtype->id == DTYPE_U8 || dtype->id == DTYPE_I8 || dtype->id == DTYPE_U32;
    return is_packed && (has_ending(tensor->name, "weight") || ends_with(tensor->name, "blocks") ||
                         ends_with(tensor->name, "scales"));
}

static bool find_groups(struct survey *survey, const struct finding *blank)
{
    const struct source *source = blank->source;
    size_t count = source->tensors.count;
    AUTO_FREE struct named_spec *named = mem_zeroed(count, sizeof *named);
    if (!named || !find_roles(source, named))
        return false;
    for (size_t i = 0; i < count; i++)
        if (named[i].role == QUANTISED_WEIGHT &&
            !try_as_codes(survey, *blank, &source->tensors.items[i]))
            return false;
    for (size_t i = 0; i < count; i++) {
        const struct tensor *tensor = &source->tensors.items[i];
        survey->taken[i] |= survey->groups.count && has_ending(tensor->name, "scaled_fp8");
        if (!survey->taken[i] &&
            (named[i].role != QUANTISED_NOT || is_stray(blank->config, tensor)))
            return refuse_unplaced(blank->config, tensor);
    }
    return true;
}

bool survey_source(struct survey *survey, const struct source *source, const struct dtype *dtype,
                   bool thorough)
{
    CLEANUP(quant_config_free) struct quant_config config = {0};
    survey->taken = mem_zeroed(source->tensors.count, sizeof *survey->taken);
    if (!survey->taken || !quant_config_read(&config, source))
        return false;
    survey->was_config_read = true;
    if (config.method && !(survey->method = arena_strdup(&survey->arena, config.method)))
        return false;
    struct finding blank = {source,         &config,       &config.settings,
                            &survey->arena, survey->taken, thorough};
    blank.group = (struct group){
        .source = source,
        .spec.dtype = dtype ? dtype : quant_config_dtype(&config),
        .block_rows = WHOLE_AXIS,
        .block_columns = WHOLE_AXIS,
        .factor = 1,
    };
    return check_method(&config) && find_groups(survey, &blank);
}

void survey_free(struct survey *survey)
{
    free(survey->groups.items);
    free(survey->taken);
    arena_free(&survey->arena);
}
