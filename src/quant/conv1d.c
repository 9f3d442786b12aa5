#include "quant/conv1d.h"

#include <stdio.h>

#include "arch/names.h"

static void first_part(char part[static NAME_MAX + 1], const char *name)
{
    snprintf(part, NAME_MAX + 1, "%.*s", (int)min_u64(strcspn(name, "."), NAME_MAX), name);
}

bool conv1d_read(struct conv1d *conv1d, const struct quant_config *config,
                 const struct model *model)
{
    char part[NAME_MAX + 1];
    conv1d->whole = architecture_of(&config->model)->layers;
    VEC_EACH (entry, &config->model.entries) {
        AUTO_SETTINGS struct settings inner = {0};
        if (*entry->value.at == '{' && !settings_read(&inner, entry->value))
            return false;
        enum layer_kind kind = architecture_of(&inner)->layers;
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

static enum layer_kind kind_in_part(const struct conv1d *conv1d, const char *name)
{
    char part[NAME_MAX + 1];
    first_part(part, name);
    uint32_t kind = map_get(&conv1d->parts, part);
    if (kind != NOT_FOUND)
        return (enum layer_kind)kind;
    return name_is(name, IN_GPT2_STACK) ? conv1d->unplaced : LAYERS_LINEAR;
}

enum layer_kind conv1d_kind_of(const struct conv1d *conv1d, const char *name)
{
    if (!name_is(name, IS_LIKE_CONV1D))
        return LAYERS_LINEAR;
    return conv1d->whole ? conv1d->whole : kind_in_part(conv1d, name);
}

bool conv1d_turn_back(struct finding *finding)
{
    struct group *group = &finding->group;
    if (!finding->makes_linear || group->spec.rank != 2 ||
        (finding->unrefined && !finding->conv1d->whole))
        return true;
    enum layer_kind kind = conv1d_kind_of(finding->conv1d, group->name);
    if (!kind)
        return FAIL(EINVAL, "nothing tells whether its dense model has it transposed, as GPT-2 "
                            "does; put a config.json beside it whose \"model_type\" is \"gpt2\" if "
                            "so, and \"gpt_bigcode\" if not");
    return kind == LAYERS_LINEAR || group_transpose(group, finding->arena);
}
