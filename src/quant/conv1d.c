#include "quant/conv1d.h"

#include <stdio.h>

/* The models that name their weights as GPT-2 does. */
static const struct {
    const char *type;
    enum layer_kind kind;
} models[] = {
    {"gpt2", LAYERS_CONV1D},         {"openai-gpt", LAYERS_CONV1D},
    {"imagegpt", LAYERS_CONV1D},     {"decision_transformer", LAYERS_CONV1D},
    {"gpt-sw3", LAYERS_CONV1D},      {"clvp", LAYERS_CONV1D},
    {"clvp_decoder", LAYERS_CONV1D}, {"gpt_neo", LAYERS_LINEAR},
    {"gpt_bigcode", LAYERS_LINEAR},  {"qwen", LAYERS_LINEAR},
    {"exaone", LAYERS_LINEAR},
};

static enum layer_kind kind_of(const struct settings *model)
{
    for (size_t i = 0; i < COUNT_OF(models); i++)
        if (settings_is(model, "model_type", models[i].type))
            return models[i].kind;
    return LAYERS_UNKNOWN;
}

static void first_part(char part[static NAME_MAX + 1], const char *name)
{
    snprintf(part, NAME_MAX + 1, "%.*s", (int)min_u64(strcspn(name, "."), NAME_MAX), name);
}

bool conv1d_read(struct conv1d *conv1d, const struct quant_config *config,
                 const struct model *model)
{
    char part[NAME_MAX + 1];
    conv1d->whole = kind_of(&config->model);
    VEC_EACH (entry, &config->model.entries) {
        AUTO_SETTINGS struct settings inner = {0};
        if (*entry->value.at == '{' && !settings_read(&inner, entry->value))
            return false;
        enum layer_kind kind = kind_of(&inner);
        if (kind && !map_add(&conv1d->parts, entry->key, kind, NULL))
            return false;
        conv1d->unplaced = kind ? kind : conv1d->unplaced;
    }
    for (size_t i = 0; conv1d->unplaced && i < model->tensors.count; i++) {
        first_part(part, model->tensors.items[i].name);
        if (conv1d->parts.count > 1 || map_get(&conv1d->parts, part) != NOT_FOUND)
            conv1d->unplaced = LAYERS_UNKNOWN;
    }
    return true;
}

void conv1d_free(struct conv1d *conv1d)
{
    map_free(&conv1d->parts);
}

static bool has_such_name(const struct group *group)
{
    static const char *const weights[] = {"c_attn.weight", "q_attn.weight", "c_proj.weight",
                                          "c_fc.weight"};
    for (size_t i = 0; i < COUNT_OF(weights); i++)
        if (has_ending(group->name, weights[i]))
            return group->spec.rank == 2;
    return false;
}

/* CLIP and others have linear layers of these names too, but not in a stack called "h". */
static enum layer_kind kind_in_part(const struct conv1d *conv1d, const char *name)
{
    char part[NAME_MAX + 1];
    first_part(part, name);
    uint32_t kind = map_get(&conv1d->parts, part);
    if (kind != NOT_FOUND)
        return (enum layer_kind)kind;
    return starts_with(name, "h.") || strstr(name, ".h.") ? conv1d->unplaced : LAYERS_LINEAR;
}

bool conv1d_turn_back(struct finding *finding)
{
    struct group *group = &finding->group;
    enum layer_kind kind = finding->conv1d->whole;
    if (!finding->makes_linear || !has_such_name(group))
        return true;
    if (!kind)
        kind = finding->unrefined ? LAYERS_LINEAR : kind_in_part(finding->conv1d, group->name);
    if (!kind)
        return FAIL(EINVAL, "nothing tells whether its dense model has it transposed, as GPT-2 "
                            "does; put a config.json beside it whose \"model_type\" is \"gpt2\" if "
                            "so, and \"gpt_bigcode\" if not");
    return kind == LAYERS_LINEAR || group_transpose(group, finding->arena);
}
