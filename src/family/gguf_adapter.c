#include "family/gguf_adapter.h"

#include "family/keys.h"
#include "family/members.h"
#include "family/to_gguf.h"
#include "format/locate/hub.h"
#include "merge/adapter.h"
#include "model/typed.h"

#define MERGE_HINT "merge the adapter into its base with `stfs merge`, and convert that"

struct conversion {
    struct model *gguf;
    const struct adapter *adapter;
    const char *prefix;
    float alpha;
    struct map by_name; /* of the weights that its patches change */
};

bool model_is_adapter(const struct model *model)
{
    struct dialect dialect = {0};
    VEC_EACH (tensor, &model->tensors)
        dialect_add(&dialect, tensor->name);
    return dialect_is_adapter(&dialect) || (dialect.has_factors && dialect.has_peft_prefix);
}

static bool slurp_from(const char *folder, struct buf *config)
{
    char path[PATH_MAX];
    return path_join(path, folder, CONFIG_FILE) && config_slurp(path, config);
}

/* PEFT notes the base as it was given: a folder, or a name on the Hub. */
static bool find_base_config(const char *adapter, const struct buf *own, struct buf *config)
{
    AUTO_SETTINGS struct settings settings = {0};
    char folder[PATH_MAX], name[PATH_MAX];
    if (!settings_read(&settings, config_span(own)))
        return false;
    struct json_span value = settings_get(&settings, "base_model_name_or_path");
    const char *base = value.at && *value.at == '"' ? json_decode(value, &settings.arena) : "";
    if (!base)
        return false;
    path_folder(folder, adapter);
    if (*base &&
        !(*base == '/' ? slurp_from(base, config)
                       : path_format(name, "%s/../%s", folder, base) && slurp_from(name, config)))
        return false;
    if (!config->data && path_format(name, "hf:%s", base) && hub_resolve(folder, name) &&
        !slurp_from(folder, config))
        return false;
    return config->data ||
           FAIL(EINVAL,
                "an adapter's GGUF depends on the " CONFIG_FILE " of its base, and stfs finds "
                "none%s%.300s; copy that file into the adapter's folder",
                *base ? " for " : "", base);
}

static double multiply(double x, double factor)
{
    return x * factor;
}

static bool store(struct conversion *conversion, const struct member *member,
                  const struct operand *factor, char letter)
{
    const char *name = arena_printf(&conversion->gguf->arena, "%s.lora_%c", member->gguf, letter);
    return name && operand_store(factor, conversion->gguf, name);
}

static bool convert_patch(struct conversion *conversion, const struct member *member,
                          const struct patch *patch)
{
    AUTO_OPERAND struct operand down = {0};
    AUTO_OPERAND struct operand up = {0};
    unsigned changes = member->rule->changes;
    struct operand weight = member_shape(member);
    bool is_turned = changes & TRANSPOSED || member_is_embedding(member);
    struct operand down_shape = {.shape = {patch->rank, weight.shape[!is_turned]}, .rank = 2};
    struct operand up_shape = {.shape = {weight.shape[is_turned], patch->rank}, .rank = 2};
    if (!operand_of_tensor(&down, patch->parts[PART_DOWN]) ||
        !operand_of_tensor(&up, patch->parts[PART_UP]) ||
        !operand_check_shape(&down, &down_shape, patch->parts[PART_DOWN]->name) ||
        !operand_check_shape(&up, &up_shape, patch->parts[PART_UP]->name))
        return false;
    /* GGUF has one alpha and no rsLoRA, so the up factor takes whatever else its scale has. */
    double rest = patch->scale / (conversion->alpha / (double)patch->rank);
    if (rest != 1 && !operand_map(&up, multiply, rest))
        return false;
    return member_change(member, &down, changes & VALUE_COLUMNS) &&
           member_change(member, &up, changes & (ROTARY_PAIRS | VALUE_ROWS)) &&
           (!member_is_embedding(member) || operand_transpose(&down)) &&
           store(conversion, member, &down, 'a') && store(conversion, member, &up, 'b');
}

static bool convert_member(void *context, const struct member *member)
{
    struct conversion *conversion = context;
    const struct tensor_rule *rule = member->rule;
    struct member_name name = member_name(member, conversion->prefix, rule->name, NULL);
    uint32_t position = map_get(&conversion->by_name, name.text);
    if (position == NOT_FOUND || member->is_needless || member_shape(member).rank != 2 ||
        rule->changes & STACKED)
        return true;
    bool is_outer = member_is_embedding(member) || member_is_head(member);
    bool is_tied = !hparam(member->hp, HP_UNTIED) && !(member->hp->family->traits & TRAIT_ENCODER);
    if (!member->is_in_layer && (!is_outer || is_tied))
        return true;
    struct patch *patch = &conversion->adapter->patches.items[position];
    patch->is_placed = true;
    return convert_patch(conversion, member, patch);
}

static bool is_plain(const struct patch *patch)
{
    for (enum patch_part part = 0; part < PATCH_PARTS; part++)
        if (part != PART_ALPHA && !patch->parts[part] == (part == PART_DOWN || part == PART_UP))
            return false;
    return patch->kind == PATCH_LOW_RANK && patch->layout != FACTORS_MLX && !patch->obstacle &&
           !patch->parameter && !patch->stacks[0];
}

static bool convert_patches(struct conversion *conversion, const struct hparams *hp,
                            string_list *notices)
{
    const struct adapter *adapter = conversion->adapter;
    VEC_EACH (patch, &adapter->patches) {
        if (!is_plain(patch))
            return FAIL(EINVAL,
                        "llama.cpp applies plain LoRA alone, without DoRA, biases or whole "
                        "modules, and %.300s is more; " MERGE_HINT,
                        patch->key);
        if (!map_add(&conversion->by_name, patch->name, (size_t)(patch - adapter->patches.items),
                     NULL))
            return false;
    }
    if (!members_visit(hp, convert_member, conversion))
        return false;
    const char *left_out = NULL;
    VEC_EACH (patch, &adapter->patches) {
        if (!patch->is_placed && !name_is_of_other_part(patch->name))
            return FAIL(EINVAL, "llama.cpp cannot adapt %.300s in this base; " MERGE_HINT,
                        patch->name);
        if (!patch->is_placed && !left_out)
            left_out = patch->key;
    }
    return conversion->gguf->tensors.count
               ? note_left_out(conversion->gguf, left_out, notices)
               : FAIL(EINVAL, "it adapts no layer of the language model");
}

static bool read_adapter(struct adapter *adapter, const struct model *model)
{
    if (!(adapter->source = source_new(model->path)))
        return false;
    VEC_EACH (tensor, &model->tensors)
        if (!model_add(&adapter->source->model, *tensor))
            return false;
    VEC_EACH (pair, &model->metadata.pairs)
        if (!metadata_put(&adapter->source->model.metadata, *pair))
            return false;
    if (adapter_read(adapter))
        return !adapter->doubt || FAIL(EINVAL, "its scale is in doubt: %s", adapter->doubt);
    if (last_error()->code == ENOTSUP)
        last_error()->code = EINVAL;
    return false;
}

bool adapter_to_gguf(struct model *gguf, const struct model *model, struct vocab_files files,
                     string_list *notices)
{
    AUTO_BUF struct buf own = {0};
    AUTO_BUF struct buf config = {0};
    AUTO_HPARAMS struct hparams hp = {0};
    AUTO_ADAPTER struct adapter adapter = {.config_text = &own};
    if (!files.read(files.context, ADAPTER_CONFIG_FILE, &own) || !read_adapter(&adapter, model) ||
        !files.read(files.context, CONFIG_FILE, &config) ||
        (!config.data && !find_base_config(model->path, &own, &config)))
        return false;
    if (!hparams_read_config(&hp, &config, CONFIG_OF_BASE))
        return FAIL_IN("its base's " CONFIG_FILE);
    const struct lora_settings *settings = adapter.config.settings.items;
    bool has_prefix = key_has_peft_prefix(adapter.patches.items->key);
    struct conversion conversion = {
        gguf, &adapter, members_find_prefix(&hp, model, has_prefix ? strlen(PEFT_PREFIX) : 0),
        settings && (float)settings->alpha > 0 ? (float)settings->alpha : 1};
    bool ok = convert_patches(&conversion, &hp, notices);
    map_free(&conversion.by_name);
    struct metadata *keys = &gguf->metadata;
    return ok && metadata_set(keys, GGUF_ARCHITECTURE_KEY, hp.family->architecture) &&
           metadata_set(keys, FILE_KIND_KEY, "adapter") &&
           metadata_set(keys, "adapter.type", "lora") &&
           metadata_set_f32(keys, "adapter.lora.alpha", conversion.alpha, &gguf->arena);
}
