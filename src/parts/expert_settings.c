/* Making a config follow the experts that are kept. */
#include "arch/keys.h"
#include "arch/patterns.h"
#include "base/text.h"
#include "parts/mixtures.h"

#define GROUPS_KEYS "n_group num_expert_group num_expert_groups n_expert_groups expert_group_count"
#define CHOSEN_GROUPS_KEYS "topk_group num_limited_groups n_limited_groups expert_group_used_count"
#define APART_KEYS \
    "*share* *_size *_dim *capacity *layer* *_length *_factor *_scale *_limit* *_coef"

struct following {
    struct mixtures *mixtures;
    struct model_config *config;
    uint64_t before, after; /* the count of experts in the first mixture */
    bool is_counted;
    const struct config_entry *chosen, *groups, *chosen_groups;
};

static bool follow_count(struct following *following, const struct config_entry *entry)
{
    uint64_t count;
    if (!entry_is_number(entry, &count))
        return REFUSE_SETTING(following->config, entry, "%s", "is not one number for all layers");
    VEC_EACH (mixture, &following->mixtures->all) {
        if (mixture->count != count)
            return REFUSE_SETTING(following->config, entry,
                                  "is %" PRIu64 ", but %.200s* has %" PRIu64 " experts", count,
                                  mixture->prefix, mixture->count);
        if (mixture->kept.count != following->after)
            return REFUSE_SETTING(following->config, entry,
                                  "is one count for all layers, but the first would keep %" PRIu64
                                  " experts, and %.200s* %zu",
                                  following->after, mixture->prefix, mixture->kept.count);
    }
    following->is_counted = true;
    return model_config_set_number(following->config, entry->object, entry->key, following->after);
}

static bool check_unknown(const struct following *following, const struct config_entry *entry)
{
    uint64_t number;
    if (!matches_any("*expert* *moe* *router*", entry->key) || matches_any(APART_KEYS, entry->key))
        return true;
    bool is_doubtful = entry_is_number(entry, &number)
                           ? number == following->before
                           : strchr("[{", *entry->value.at) && config_value_is_on(entry->value) &&
                                 !ends_with(entry->key, "config");
    return !is_doubtful ||
           REFUSE_SETTING(following->config, entry, "%s",
                          "may speak of single experts, and stfs does not know how");
}

static bool follow_entry(struct following *following, const struct config_entry *entry)
{
    uint64_t number;
    if (has_word(GROUPS_KEYS, entry->key))
        following->groups = entry;
    else if (has_word(CHOSEN_GROUPS_KEYS, entry->key))
        following->chosen_groups = entry;
    else if (key_role(entry->key) == KEY_EXPERTS)
        return follow_count(following, entry);
    else if (key_role(entry->key) != KEY_CHOSEN_EXPERTS || !entry_is_number(entry, &number))
        return check_unknown(following, entry);
    else if (number > following->after)
        return REFUSE_SETTING(
            following->config, entry,
            "is %" PRIu64 ", so keep at least that many experts, or lower it first", number);
    else
        following->chosen = entry;
    return true;
}

/* How many groups the kept experts make, if each is an equal share of one old group; or 0. */
static uint64_t count_groups(const struct mixture *mixture, uint64_t old_size)
{
    const uint64_t *kept = mixture->kept.items;
    size_t count = mixture->kept.count, size = 1;
    while (size < count && kept[size] / old_size == kept[0] / old_size)
        size++;
    for (size_t i = 0; i < count; i++) {
        if (kept[i] / old_size != kept[i - i % size] / old_size)
            return 0;
        for (size_t earlier = 0; i % size == 0 && earlier < i; earlier += size)
            if (kept[earlier] / old_size == kept[i] / old_size)
                return 0;
    }
    return count % size ? 0 : count / size;
}

/* The router first takes the best groups of neighbouring experts, each by its two best. */
static bool follow_groups(struct following *following)
{
    const struct config_entry *entry = following->groups;
    uint64_t before, taken, chosen, after = 0;
    if (!entry || !entry_is_number(entry, &before) || before < 2 || following->before % before)
        return true;
    if (!entry_is_number(following->chosen_groups, &taken))
        taken = before;
    VEC_EACH (mixture, &following->mixtures->all) {
        /* If it takes all groups, it does not matter which expert is in which. */
        uint64_t own = taken < before ? count_groups(mixture, following->before / before)
                       : mixture->kept.count % before ? 0
                                                      : before;
        if (!own || (after && own != after))
            return REFUSE_SETTING(following->config, entry,
                                  "is %" PRIu64 ", so each layer must keep equally many of each "
                                  "%" PRIu64
                                  " neighbouring experts, or none, which %.200s* does not",
                                  before, following->before / before, mixture->prefix);
        after = own;
    }
    uint64_t size = after ? following->after / after : 0;
    if (!entry_is_number(following->chosen, &chosen))
        chosen = 1;
    /* llama.cpp aborts unless some group is left over. */
    bool lacks_spare = following->config->gguf && taken == after && after > 1;
    if (taken > after || lacks_spare || size < min_u64(2, following->before / before) ||
        taken * size < chosen)
        return REFUSE_SETTING(
            following->config, entry,
            "would be %" PRIu64 " groups of %" PRIu64 ", but the router takes %" PRIu64
            " groups, each by two experts, and then %" PRIu64 " experts; keep more",
            after, size, taken, chosen);
    return model_config_set_number(following->config, entry->object, entry->key, after);
}

bool expert_settings_follow(struct mixtures *mixtures, const struct parts_step *step)
{
    struct stack_source *target = &mixtures->target;
    const struct mixture *first = mixtures->all.items;
    struct following following = {mixtures, &target->config, first->count, first->kept.count};
    struct stack_counts counts = {.homes = *mixtures_homes(mixtures)};
    if (source_is_gguf(target->plan->source) &&
        !model_config_of_gguf(&target->config, target->plan))
        return false;
    VEC_EACH (entry, &target->config.entries)
        if (stack_setting_path(&counts, &target->config, target->stack, entry) &&
            !follow_entry(&following, entry))
            return false;
    if (!following.is_counted && following.before != following.after &&
        model_config_find(&target->config, "", TYPE_KEY))
        return REFUSE("%s has no setting, such as num_experts, that counts the %" PRIu64
                      " experts in plain digits; add it first",
                      target->config.file, following.before);
    return follow_groups(&following) && model_config_store(&target->config, step->files);
}
