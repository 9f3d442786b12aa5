#include "quant/strays.h"

bool strays_refuse(const struct quant_config *config, const struct tensor *tensor)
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

static bool looks_quantised(const struct quant_config *config, const struct tensor *tensor)
{
    if (quantised_has_sign(tensor->name, SIGN_OF_GROUP))
        return true;
    /* ComfyUI also stores FP8 without a scale. For the others, the scale is then elsewhere. */
    if (!config->method || str_eq(config->method, "comfy"))
        return false;
    /* Dense models have vectors of this name, but AWQ's are factors taken out of a weight. */
    if (tensor->spec.rank < 2)
        return str_eq(config->method, "awq") && has_ending(tensor->name, "scales");
    const struct dtype *dtype = tensor->spec.dtype;
    if ((dtype->bits <= 8 && dtype->kind == KIND_FLOAT) || has_ending(tensor->name, "scales"))
        return true;
    bool is_packed = is_byte(dtype) || dtype->id == DTYPE_U32;
    return is_packed && (has_ending(tensor->name, "weight") || ends_with(tensor->name, "blocks") ||
                         ends_with(tensor->name, "scales"));
}

/* Maps the name of each quantised module, or of a weight that is no module's own, to its group. */
static bool map_owners(const struct survey *survey, struct map *owners, struct arena *arena)
{
    for (size_t i = 0; i < survey->groups.count; i++) {
        const char *name = survey->groups.items[i].name;
        if (ends_with(name, ".weight"))
            name = arena_copy(arena, name, strlen(name) - strlen(".weight"));
        if (!name || !map_add(owners, name, i, NULL))
            return false;
    }
    return true;
}

/* A module's tensors follow its name after a dot, and a bare weight's after an underscore. */
static bool check_not_owned(const struct survey *survey, const struct map *owners, const char *name)
{
    enum { PARTS_TRIED = 8 };
    char stem[PATH_MAX];
    size_t length = strlen(name), tried = 0;
    if (length >= sizeof stem)
        return true;
    memcpy(stem, name, length + 1);
    while (length-- && tried < PARTS_TRIED) {
        if (name[length] != '.' && name[length] != '_')
            continue;
        tried++;
        stem[length] = '\0';
        uint32_t owner = map_get(owners, stem);
        if (owner == NOT_FOUND || quantised_is_unrelated(name + length + 1))
            continue;
        const char *weight = survey->groups.items[owner].name;
        if (name[length] == '.' || str_eq(weight, stem))
            return FAIL(EINVAL,
                        "stfs does not know what \"%.300s\" does to the quantised \"%.300s\"; if "
                        "nothing, take it out of a copy",
                        name, weight);
    }
    return true;
}

bool strays_check(const struct survey *survey, const struct finding *blank)
{
    AUTO_MAP struct map owners = {0};
    AUTO_ARENA struct arena arena = {0};
    if (!map_owners(survey, &owners, &arena))
        return false;
    for (size_t i = 0; i < blank->model->tensors.count; i++) {
        const struct tensor *tensor = &blank->model->tensors.items[i];
        if (survey->taken[i])
            continue;
        if (owners.count && !check_not_owned(survey, &owners, tensor->name))
            return false;
        if (blank->roles[i].role != QUANTISED_NOT || looks_quantised(blank->config, tensor))
            return strays_refuse(blank->config, tensor);
    }
    return true;
}
