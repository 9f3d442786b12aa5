#include "quant/survey.h"

#include "quant/conv1d.h"
#include "quant/experts.h"
#include "quant/keys.h"
#include "quant/scheme.h"
#include "quant/strays.h"

/* Names are put together in buffers of PATH_MAX, and no real model comes near this. */
enum { NAME_LIMIT = PATH_MAX - 64 };

static const struct method {
    const char *name;
    settings_checker *check;
} methods[] = {
    {"fp8", check_fp8},
    {"mistral", check_mistral},
    {"fbgemm_fp8"},
    {"mxfp8"},
    {"mxfp4"},
    {"comfy"},
    {"bitsandbytes"},
    {"modelopt", check_modelopt},
    {"gptq", check_gptq},
    {"awq", check_awq},
    {"auto-round", check_auto_round},
    {"compressed-tensors", check_compressed},
    {"mlx", check_mlx},
};

/* The first row counts whose two endings a stem has. A row without a method needs no config. */
static const struct scheme {
    const char *method, *codes, *scales;
    scheme_describer *describe, *refine;
    bool makes_linear; /* see struct finding */
} schemes[] = {
    {"comfy", "weight", "weight_scale", describe_comfy, refine_comfy},
    {"modelopt", "weight", "weight_scale", describe_modelopt, refine_modelopt},
    {"compressed-tensors", "weight", "weight_scale", describe_compressed},
    {"compressed-tensors", "weight_packed", "weight_scale", describe_compressed, refine_compressed},
    {"gptq", "qweight", "scales", describe_gptq, refine_gptq, true},
    {"awq", "qweight", "scales", describe_awq, refine_awq, true},
    {"auto-round", "qweight", "scales", describe_auto_round, NULL, true},
    {"mlx", "weight", "scales", describe_mlx, refine_mlx, true},
    {"fp8", "weight", "scale", describe_fp8, refine_fp8},
    {NULL, "weight", "weight_scale", describe_fp8, refine_fp8},
    {NULL, "weight", "scale_weight", describe_fp8, refine_fp8},
    {NULL, "weight", "qscale_weight", describe_fp8, refine_fp8},
    {NULL, "weight", "weight_scale_inv", describe_fp8, refine_fp8},
    {NULL, "", "_scale_inv", describe_fp8, refine_fp8},
    {NULL, "_blocks", "_scales", describe_gpt_oss},
    {NULL, "", ".absmax", describe_bnb_4bit, refine_bnb_4bit, true},
    {NULL, "weight", "SCB", describe_bnb_int8, NULL, true},
};

static bool check_method(const char *name, const struct settings *settings)
{
    for (const struct method *method = methods; method < methods + COUNT_OF(methods); method++)
        if (str_eq(method->name, name))
            return !method->check || method->check(settings);
    return settings_refuse(settings, "quant_method");
}

/* Makers repeat their settings in a second file, and each loader reads its own. */
static bool check_other_place(const struct quant_config *config, const struct settings_place *place)
{
    const struct settings *own = &config->settings, *other = &place->settings;
    bool is_same_method = place->method && str_eq(place->method, config->method);
    if (!is_same_method)
        return true;
    bool is_whole = settings_has(other, "bits") || settings_has(other, "w_bit") ||
                    settings_has(other, "quant_algo");
    if (!keys_check(other, place->method) || (is_whole && !check_method(place->method, other)))
        return FAIL_IN("%s", place->name);
    if (is_gptq_v2(own) == is_gptq_v2(other) &&
        has_inverse_scales(own) == has_inverse_scales(other))
        return true;
    return FAIL(EINVAL, "%s disagrees with the model's other settings on its format; mend one",
                place->name);
}

static bool check_config(const struct finding *blank)
{
    const struct quant_config *config = blank->config;
    if (!config->method)
        return true;
    if (!check_method(config->method, &config->settings))
        return false;
    if (blank->unrefined)
        return true;
    VEC_EACH (place, &config->others)
        if (!check_other_place(config, place))
            return false;
    return keys_check(&config->settings, config->method);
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
    return model_find(blank->model, name);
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
    for (const struct scale_name *row = scale_names; row->ending; row++)
        if (row->signs & SIGN_OF_ACTIVATIONS)
            take(&finding, row->ending);
    if (!scheme->describe(&finding) || !group_fit(&finding.group))
        return FAIL_IN("tensor \"%.300s\"", name);
    finding.makes_linear = scheme->makes_linear;
    bool refines = scheme->refine && !finding.unrefined;
    if ((refines && !scheme->refine(&finding)) || !conv1d_turn_back(&finding))
        return FAIL_IN("tensor \"%.300s\"", name);
    const struct tensor *twin = model_find(finding.model, finding.group.name);
    if (twin && twin != finding.codes)
        return FAIL(EINVAL, "\"%.300s\" is there both dense and quantised", twin->name);
    return VEC_PUSH(&survey->groups, finding.group);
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
        return needs_config(scheme, &finding) ? strays_refuse(finding.config, tensor)
                                              : add_group(survey, finding, scheme);
    }
    return true;
}

static bool find_groups(struct survey *survey, struct finding blank)
{
    const struct model *model = blank.model;
    size_t count = model->tensors.count;
    AUTO_FREE struct named_spec *named = quantised_roles_of(model);
    if (!named)
        return false;
    blank.roles = named;
    for (size_t i = 0; i < count; i++)
        survey->owners[i] = (uint32_t)i;
    for (size_t i = 0; i < count; i++)
        if (named[i].role == QUANTISED_WEIGHT &&
            !try_as_codes(survey, blank, &model->tensors.items[i]))
            return false;
    survey->weights = survey->groups.count;
    for (size_t i = 0; survey->weights && i < count; i++)
        survey->taken[i] |= has_ending(named[i].name, "scaled_fp8");
    if (blank.unrefined)
        return true;
    if (!strays_check(survey, &blank))
        return false;
    return !survey->weights ||
           (keys_check_header(blank.config, model) && experts_fuse(survey, &blank));
}

static bool survey_with(struct survey *survey, struct quant_config *config,
                        const struct model *model, const struct dtype *dtype, enum survey_kind kind)
{
    CLEANUP(conv1d_free) struct conv1d conv1d = {0};
    survey->taken = mem_zeroed(model->tensors.count, sizeof *survey->taken);
    survey->owners = mem_zeroed(model->tensors.count, sizeof *survey->owners);
    if (!survey->taken || !survey->owners ||
        !quant_config_read(config, model, kind == SURVEY_UNREFINED))
        return false;
    survey->was_config_read = true;
    if (config->method && !(survey->method = arena_strdup(&survey->arena, config->method)))
        return false;
    struct finding blank = {model,
                            config,
                            &config->settings,
                            &conv1d,
                            &survey->arena,
                            survey->taken,
                            survey->owners,
                            .thorough = kind != SURVEY_OUTLINE,
                            .unrefined = kind == SURVEY_UNREFINED};
    blank.group = (struct group){
        .spec.dtype = dtype ? dtype : quant_config_dtype(config),
        .block_rows = WHOLE_AXIS,
        .block_columns = WHOLE_AXIS,
        .factor = 1,
    };
    return check_config(&blank) && conv1d_read(&conv1d, config, model) &&
           find_groups(survey, blank);
}

bool survey_model(struct survey *survey, const struct model *model, const struct dtype *dtype,
                  enum survey_kind kind)
{
    CLEANUP(quant_config_free) struct quant_config config = {0};
    return survey_with(survey, &config, model, dtype, kind);
}

void survey_free(struct survey *survey)
{
    free(survey->groups.items);
    free(survey->taken);
    free(survey->owners);
    arena_free(&survey->arena);
}

bool surveyed_read(struct surveyed *surveyed, const struct model *model, struct config_files files,
                   const struct dtype *dtype)
{
    *surveyed = (struct surveyed){model, {files}};
    return survey_with(&surveyed->survey, &surveyed->config, model, dtype, SURVEY_THOROUGH);
}

bool surveyed_outline(struct surveyed *surveyed, const struct model *model,
                      struct config_files files)
{
    *surveyed = (struct surveyed){model, {files}};
    return survey_with(&surveyed->survey, &surveyed->config, model, NULL, SURVEY_OUTLINE);
}

void surveyed_free(struct surveyed *surveyed)
{
    survey_free(&surveyed->survey);
    quant_config_free(&surveyed->config);
}
