#include "parts/layer_settings.h"

#include <math.h>

#include "arch/config_set.h"
#include "arch/keys.h"
#include "arch/names.h"
#include "arch/patterns.h"
#include "base/hash.h"
#include "base/report.h"
#include "base/text.h"
#include "parts/layer_values.h"

#define BY_HAND "; if you know how it must change, take it out of the config until afterwards"

struct following {
    struct restacking *restacking;
    struct stack_source *target;
    struct model_config *config;
    /* What layer_types and the count of layers that share gave before, and give now. */
    struct layer_values old_types, new_types, old_sharing, new_sharing;
    struct arena arena;
};

/* A setting of TARGET's stack. */
struct subject {
    const struct config_entry *entry; /* without a value if it is only implied */
    const char *rest;                 /* its path below the home */
    const struct layer_rule *rule;
    const struct implied_list *implied;
};

static const struct config_entry *find_in(const struct stack_source *source, const char *rest)
{
    VEC_EACH (home, &source->counts.homes) {
        const struct config_entry *entry = model_config_find(&source->config, *home, rest);
        if (entry)
            return entry;
    }
    return NULL;
}

static bool is_on(const struct model_config *config, const char *object, const char *key)
{
    const struct config_entry *entry = model_config_find(config, object, key);
    return entry && config_value_is_on(entry->value);
}

static struct layer_setting setting_of(const struct model_config *config,
                                       const struct config_entry *entry,
                                       const struct layer_rule *rule)
{
    struct layer_setting setting = {rule, entry->value};
    if (!entry_is_number(model_config_find(config, entry->object, rule->other), &setting.offset))
        setting.offset = 0;
    return setting;
}

static bool imply(struct following *following, const struct stack_source *source,
                  const struct implied_list *implied, struct layer_values *values)
{
    const struct config_entry *entry = find_in(source, implied->period_key);
    uint64_t period = implied->period;
    if (entry && !(entry_is_number(entry, &period) && period))
        return REFUSE_SETTING(&source->config, entry, "%s", "is no period that stfs can follow");
    values->rest = "";
    values->of = arena_alloc(&following->arena, values->count * sizeof *values->of);
    for (size_t i = 0; values->of && i < values->count; i++)
        values->of[i] = (i + implied->first) % period ? implied->usual : implied->rare;
    return values->of;
}

/* Leaves `of` NULL if that source's config does not say. */
static bool read_values(struct following *following, const struct subject *subject, size_t position,
                        struct layer_values *values)
{
    const struct stack_source *source = following->restacking->sources[position];
    const struct config_entry *entry = position ? find_in(source, subject->rest) : subject->entry;
    *values = (struct layer_values){.count = source->counts.own};
    if (subject->implied && !(entry && config_value_is_on(entry->value)))
        return imply(following, source, subject->implied, values);
    if (!entry)
        return true;
    struct layer_setting setting = setting_of(&source->config, entry, subject->rule);
    if (layer_values_read(values, setting, &following->arena))
        return true;
    struct error cause = *last_error();
    return cause.code == EINVAL && REFUSE_SETTING(&source->config, entry, "%.500s", cause.message);
}

static bool are_all_equal(const struct layer_values *values)
{
    for (size_t i = 1; i < values->count; i++)
        if (!str_eq(values->of[i], values->of[0]))
            return false;
    return true;
}

static bool are_same(const struct layer_values *a, const struct layer_values *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!str_eq(a->of[i], b->of[i]))
            return false;
    return a->count == b->count;
}

/* Fills in the values of the layers that come from one source. */
static bool take_values(struct following *following, const struct subject *subject, size_t source,
                        const struct layer_values *old, struct layer_values *new)
{
    struct layer_values its = *old;
    if (source && !read_values(following, subject, source, &its))
        return false;
    if (!its.of && its.count != old->count && !are_all_equal(old))
        return REFUSE_SETTING(following->config, subject->entry, "%s",
                              "differs from layer to layer, and the other model does not give it");
    for (size_t i = 0; i < new->count; i++) {
        struct pick pick = following->restacking->picks.items[i];
        if (pick.source == source)
            new->of[i] = its.of ? its.of[pick.layer] : old->of[pick.layer % old->count];
    }
    return true;
}

static bool move_values(struct following *following, const struct subject *subject,
                        struct layer_values *old, struct layer_values *new)
{
    struct restacking *restacking = following->restacking;
    *new = (struct layer_values){.count = restacking->picks.count};
    new->of = arena_alloc(&following->arena, new->count * sizeof *new->of);
    if (!new->of || !read_values(following, subject, 0, old))
        return false;
    for (size_t source = 0; source < restacking->source_count; source++)
        if (!take_values(following, subject, source, old, new))
            return false;
    for (size_t i = 0; subject->rule->form != FORM_PHASES && i < old->count; i++)
        restacking->kinds[i] = hash_string(old->of[i], restacking->kinds[i]);
    if (str_eq(subject->rest, LAYER_TYPES_KEY)) {
        following->old_types = *old;
        following->new_types = *new;
    } else if (str_eq(subject->rest, SHARED_KV_KEY)) {
        following->old_sharing = *old;
        following->new_sharing = *new;
    }
    /* Such a layer takes what an earlier one has found. */
    if (has_word("\"shared\" S", new->of[0]) && !str_eq(new->of[0], old->of[0]))
        return REFUSE_SETTING(following->config, subject->entry, "%s",
                              "would start with a layer that depends on an earlier one");
    return true;
}

static const struct implied_list *find_implied(struct model_config *config, const char *object,
                                               const char *key)
{
    for (const struct implied_list *row = implied_lists; key && row->types; row++)
        if (str_eq(row->key, key) && matches_any(row->types, model_config_type(config, object)))
            return row;
    return NULL;
}

static bool is_overridden(struct following *following, const struct subject *subject)
{
    const char *object = subject->entry->object, *list = subject->rule->instead;
    return is_on(following->config, object, list) || find_implied(following->config, object, list);
}

static bool refuse_order(struct following *following, const struct subject *subject)
{
    const struct config_entry *entry = subject->entry;
    int length = (int)min_u64(entry->value.length, 40);
    if (is_overridden(following, subject)) {
        notice("%s: %s no longer tells each layer's kind, so the model needs a loader that goes by "
               "%s",
               following->config->file, entry->path, subject->rule->instead);
        return true;
    }
    bool is_period = subject->rule->form == FORM_PERIOD || subject->rule->form == FORM_PHASES;
    return REFUSE_SETTING(
        following->config, entry,
        "is %.*s, and no value of it would give each layer the kind that it has; %s", length,
        entry->value.at,
        is_period ? "move the layers in whole periods"
                  : "keep the layers that it counts together, at their end");
}

static bool set_if_changed(struct following *following, const struct config_entry *entry,
                           struct buf *json)
{
    return buf_ok(json) &&
           ((entry->value.at && values_agree(config_span(json), entry->value)) ||
            model_config_set(following->config, entry->object, entry->key, json->data));
}

static bool follow_values(struct following *following, const struct subject *subject)
{
    AUTO_BUF struct buf json = {0};
    const struct config_entry *entry = subject->entry;
    struct layer_values old, new, unstated = {.count = following->restacking->picks.count};
    struct layer_setting setting = setting_of(following->config, entry, subject->rule);
    if (!move_values(following, subject, &old, &new))
        return false;
    if (subject->implied && !config_value_is_on(entry->value)) {
        if (!imply(following, following->target, subject->implied, &unstated))
            return false;
        if (are_same(&new, &unstated))
            return true;
    }
    if (are_same(&new, &old))
        return true;
    if (!layer_values_write(&json, &new, &old, &setting))
        return refuse_order(following, subject);
    if (subject->rule->other && !model_config_set_number(following->config, entry->object,
                                                         subject->rule->other, setting.offset))
        return false;
    return set_if_changed(following, entry, &json);
}

/* The last place of one of TARGET's layers, or else of another model's with that number. */
static bool find_place(const struct restacking *restacking, uint64_t layer, uint64_t *place)
{
    const struct pick *found = NULL;
    VEC_EACH (pick, &restacking->picks)
        if (pick->layer == layer && !(found && pick->source && !found->source))
            found = pick;
    *place = found ? (uint64_t)(found - restacking->picks.items) : 0;
    return found;
}

/* A negative number counts from the end, and goes on doing so. */
static bool follow_taps(struct following *following, const struct subject *subject)
{
    AUTO_VEC string_list taps = {0};
    AUTO_BUF struct buf json = {0};
    const struct config_entry *entry = subject->entry;
    bool is_list = *entry->value.at == '[';
    const char *list = arena_printf(&following->arena, is_list ? "%.*s" : "[%.*s]",
                                    (int)entry->value.length, entry->value.at);
    if (!list || !read_entries(&taps, (struct json_span){list, strlen(list)}, &following->arena))
        return false;
    buf_str(&json, is_list ? "[" : "");
    VEC_EACH (tap, &taps) {
        uint64_t number, first = subject->rule->first;
        buf_str(&json, tap == taps.items ? "" : ",");
        bool is_within = parse_u64(*tap, &number) && number >= first &&
                         number - first < following->target->counts.own;
        if (is_within && !find_place(following->restacking, number - first, &number))
            return REFUSE_SETTING(following->config, entry,
                                  "has %s, which names a layer that would go; keep that layer, or "
                                  "change the setting first",
                                  *tap);
        if (is_within)
            buf_u64(&json, number + first);
        else
            buf_str(&json, *tap);
    }
    buf_str(&json, is_list ? "]" : "");
    return set_if_changed(following, entry, &json);
}

static bool follow_runs(struct following *following, const struct subject *subject)
{
    AUTO_BUF struct buf json = {0};
    const struct config_entry *entry = subject->entry;
    const struct config_entry *list =
        model_config_find(following->config, entry->object, subject->rule->other);
    struct layer_setting setting = {layer_rule_of(subject->rule->other, '[')};
    struct layer_values old, new;
    if (!list)
        return REFUSE_SETTING(following->config, entry, "needs %s beside it", subject->rule->other);
    if (!move_values(following, &(struct subject){list, list->key, setting.rule}, &old, &new))
        return false;
    buf_str(&json, "[[");
    layer_values_write(&json, &new, &old, &setting);
    buf_str(&json, ",1]]");
    return are_same(&new, &old) || set_if_changed(following, entry, &json);
}

static bool follow_depth_scale(struct following *following, const struct config_entry *entry)
{
    AUTO_BUF struct buf json = {0};
    uint64_t before = following->target->counts.own, after = following->restacking->picks.count;
    double scale = strtod(entry->value.at, NULL) * sqrt((double)after / (double)before);
    buf_printf(&json, "%#.17g", scale);
    return before == after || set_if_changed(following, entry, &json);
}

static bool keeps_numbers(const struct restacking *restacking)
{
    VEC_EACH (pick, &restacking->picks)
        if (pick->layer != (uint64_t)(pick - restacking->picks.items))
            return false;
    return true;
}

/* Whether all entries are whole numbers that could name layers, and not just 0 and 1. */
static bool could_name_layers(const string_list *entries, uint64_t count)
{
    uint64_t number, highest = 0;
    VEC_EACH (entry, entries) {
        if (!parse_u64(*entry, &number))
            return false;
        highest = max_u64(highest, number);
    }
    return highest < count && (highest > 1 || count <= 2);
}

static bool follow_unknown(struct following *following, struct subject subject)
{
    static const struct layer_rule as_list = {'[', "*", FORM_LIST};
    AUTO_VEC string_list entries = {0};
    const struct config_entry *entry = subject.entry;
    uint64_t count = following->target->counts.own, number;
    if (*entry->value.at == '[' && !read_entries(&entries, entry->value, &following->arena))
        return false;
    if (entries.count == count && key_lists_layers(entry->key, count) &&
        !could_name_layers(&entries, count)) {
        subject.rule = &as_list;
        return follow_values(following, &subject);
    }
    if (!subject.rule && entries.count != count)
        return true;
    bool is_whole = entry_is_number(entry, &number);
    bool says_nothing = is_whole ? !number || (number == 1 && !strstr(entry->key, "layers"))
                                 : is_digit(*entry->value.at);
    if (says_nothing || stacks_have_count(&following->target->stacks, entry) ||
        (subject.rule && is_overridden(following, &subject)))
        return true;
    return REFUSE_SETTING(following->config, entry, "%s",
                          "may speak of single layers, and stfs does not know how" BY_HAND);
}

static bool follow_setting(struct following *following, struct subject subject)
{
    const struct config_entry *entry = subject.entry;
    const struct layer_rule *rule = subject.rule = layer_rule_of(entry->key, *entry->value.at);
    subject.implied = find_implied(following->config, entry->object, entry->key);
    bool may_be_empty = rule && (rule->form == FORM_NUMBERS || rule->form == FORM_MAP);
    if ((!config_value_is_on(entry->value) && !may_be_empty) || key_counts_layers(entry->key) ||
        (rule && rule->only_if && !is_on(following->config, entry->object, rule->only_if)))
        return true;
    switch (rule ? rule->form : FORM_UNKNOWN) {
    case FORM_HARMLESS:
        return true;
    case FORM_UNKNOWN:
        return follow_unknown(following, subject);
    case FORM_TAPS:
        return follow_taps(following, &subject);
    case FORM_RUNS:
        return follow_runs(following, &subject);
    case FORM_DEPTH_SCALE:
        return follow_depth_scale(following, entry);
    case FORM_BY_NUMBER:
        return keeps_numbers(following->restacking) ||
               REFUSE_SETTING(following->config, entry, "%s",
                              "makes a layer compute something else under another number; only "
                              "the last layers can go");
    default:
        return follow_values(following, &subject);
    }
}

static bool follow_implied(struct following *following, const char *home)
{
    struct model_config *config = following->config;
    for (const struct implied_list *row = implied_lists; row->types; row++) {
        if (find_implied(config, home, row->key) != row || is_on(config, home, row->key))
            continue;
        struct config_entry entry = {home, row->key, row->key};
        struct subject subject = {&entry, row->key, layer_rule_of(row->key, '['), row};
        if (!follow_values(following, &subject))
            return false;
    }
    return true;
}

/* The last layer of its kind before those that share. */
static size_t find_producer(const struct layer_values *types, const struct layer_values *sharing,
                            size_t layer)
{
    size_t found = SIZE_MAX;
    for (size_t i = 0; i < sharing->count && !*sharing->of[i]; i++)
        found = !types->of || str_eq(types->of[i], types->of[layer]) ? i : found;
    return found;
}

static bool check_shared_kv(const struct following *following)
{
    const struct pick *picks = following->restacking->picks.items;
    for (size_t i = 0; i < following->new_sharing.count; i++) {
        if (!*following->new_sharing.of[i] || picks[i].source)
            continue;
        size_t had = find_producer(&following->old_types, &following->old_sharing, picks[i].layer);
        size_t has = find_producer(&following->new_types, &following->new_sharing, i);
        if (had != SIZE_MAX && (has == SIZE_MAX || picks[has].layer != had))
            return REFUSE("%s: by " SHARED_KV_KEY ", layer %" PRIu64
                          " takes the keys and values of "
                          "layer %zu; keep that as the last of its kind before those that share",
                          following->config->file, picks[i].layer, had);
    }
    return true;
}

static bool check_type(struct following *following, const char *home)
{
    const struct restacking *restacking = following->restacking;
    const struct layer_values *types = &following->new_types;
    const char *type = model_config_type(following->config, home), *harm = NULL;
    bool keeps_all =
        keeps_numbers(restacking) && restacking->picks.count == following->target->counts.own;
    if (matches_any(TYPES_BY_NUMBER, type) && !keeps_all)
        harm = "whose layers take their number or their count into a formula";
    else if (matches_any(TYPES_WITH_SHARED_LAYERS, type) && !keeps_all)
        harm = "whose layers share parts that stfs cannot follow";
    else if (str_eq(type, "qwen2_moe") && !types->of && !keeps_numbers(restacking) &&
             is_on(following->config, home, "use_sliding_window"))
        harm = "which with use_sliding_window needs " LAYER_TYPES_KEY " to be followed";
    else if (matches_any(TYPES_ENDING_IN_FULL, type) && types->of &&
             !strstr(types->of[types->count - 1], "full"))
        harm = "whose " LAYER_TYPES_KEY " must end with a layer of full attention";
    return !harm || REFUSE("%s: " TYPE_KEY " is %.80s, %s", following->config->file, type, harm);
}

/* T5 has one count for both halves, until the decoder gets its own. */
static bool follow_shared_count(struct following *following, bool *is_done)
{
    const struct stack_source *target = following->target;
    const struct config_entry *count = target->counts.counts.items[0];
    enum side side = scope_of(path_name(target->stack->name)).side;
    *is_done = side == SIDE_DECODER;
    if (!str_eq(count->key, "num_layers") ||
        !matches_any("*t5", model_config_type(following->config, count->object)))
        return REFUSE_SETTING(following->config, count,
                              "counts the layers of %.200s* too, so their number cannot change",
                              target->counts.sharer->name);
    return model_config_set_number(following->config, count->object, "num_decoder_layers",
                                   *is_done ? following->restacking->picks.count
                                            : target->counts.own);
}

static bool follow_counts(struct following *following)
{
    const struct stack_counts *counts = &following->target->counts;
    uint64_t count = following->restacking->picks.count;
    bool is_done = count == counts->own;
    if (!is_done && counts->sharer && !follow_shared_count(following, &is_done))
        return false;
    if (is_done)
        return true;
    VEC_EACH (entry, &counts->counts)
        if (!model_config_set_number(following->config, (*entry)->object, (*entry)->key, count))
            return false;
    const char *home = counts->homes.items[0];
    return counts->counts.count || !*home ||
           model_config_set_number(following->config, home, LAYERS_KEY, count);
}

static bool follow_all(struct following *following)
{
    const struct stack_source *target = following->target;
    bool is_of_vision = scope_of(target->stack->name).tower == TOWER_VISION;
    VEC_EACH (entry, &following->config->entries) {
        const char *rest =
            stack_setting_path(&target->counts, following->config, target->stack, entry);
        /* The whole model says which of its tower's outputs it takes. */
        if (!rest && is_of_vision && str_eq(entry->path, "vision_feature_layer"))
            rest = entry->key;
        if (rest && !follow_setting(following, (struct subject){entry, rest}))
            return false;
    }
    VEC_EACH (home, &target->counts.homes)
        if (!follow_implied(following, *home) || !check_type(following, *home))
            return false;
    return check_shared_kv(following) && follow_counts(following);
}

bool layer_settings_follow(struct restacking *restacking)
{
    struct following following = {restacking, restacking->sources[0],
                                  &restacking->sources[0]->config};
    bool ok = follow_all(&following);
    arena_free(&following.arena);
    return ok;
}

static bool add_aligned_heads(struct buf *json, const struct restacking *restacking,
                              struct json_span list)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_VEC string_list pairs = {0};
    if (!read_entries(&pairs, list, &arena))
        return false;
    VEC_EACH (pair, &pairs) {
        uint64_t place;
        const char *head = strchr(*pair, ',');
        if (**pair != '[' || !is_digit((*pair)[1]) || !head)
            return FAIL(EINVAL, ALIGNMENT_KEY " is no list of layers and heads");
        if (find_place(restacking, strtoull(*pair + 1, NULL, 10), &place))
            buf_printf(json, "%s[%" PRIu64 "%s", json->length ? "," : "[", place, head);
    }
    buf_str(json, json->length ? "]" : "");
    return buf_ok(json);
}

bool layer_settings_follow_alignment(const struct restacking *restacking,
                                     struct edited_files *files)
{
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf json = {0};
    AUTO_SETTINGS struct settings settings = {0};
    const char *stack = restacking->sources[0]->stack->name;
    if (scope_of(stack).side != SIDE_DECODER || strchr(stack, '/'))
        return true;
    if (!files_read(files, GENERATION_CONFIG_FILE, &text))
        return false;
    if (!text.data || !strstr(text.data, ALIGNMENT_KEY))
        return true;
    bool ok = settings_read(&settings, config_span(&text));
    struct json_span old = settings_get(&settings, ALIGNMENT_KEY);
    if (ok && !old.at)
        return true;
    ok = ok && add_aligned_heads(&json, restacking, old);
    if (ok && json.length && values_agree(config_span(&json), old))
        return true;
    if (ok && config_set(&text, "", ALIGNMENT_KEY, json.length ? json.data : NULL) &&
        files_write(files, GENERATION_CONFIG_FILE, &text))
        return true;
    error_prefix(GENERATION_CONFIG_FILE);
    return FAIL_AS(ERROR_REQUEST);
}

/* transformers 5 has moved the settings of the rotation into an object. */
static const struct config_entry *find_counterpart(const struct stack_source *other,
                                                   const char *rest)
{
    const struct config_entry *entry = find_in(other, rest);
    if (entry || !matches_any("rope_theta rope_parameters.rope_theta", rest))
        return entry;
    return find_in(other, strchr(rest, '.') ? "rope_theta" : "rope_parameters.rope_theta");
}

/* It is 1 in a config that has no such setting, or a null. */
static double rope_factor(const struct stack_source *source)
{
    const struct config_entry *entry = find_in(source, "rope_scaling.factor");
    entry = entry ? entry : find_in(source, "rope_parameters.factor");
    return entry ? strtod(entry->value.at, NULL) : 1;
}

const char *layer_settings_compare(const struct restacking *restacking, size_t source)
{
    const struct stack_source *target = restacking->sources[0],
                              *other = restacking->sources[source];
    if (target->counts.homes.count && other->counts.homes.count &&
        rope_factor(target) != rope_factor(other))
        return "rope_scaling";
    VEC_EACH (entry, &target->config.entries) {
        const char *rest =
            stack_setting_path(&target->counts, &target->config, target->stack, entry);
        const struct config_entry *its = rest ? find_counterpart(other, rest) : NULL;
        const struct layer_rule *rule = layer_rule_of(entry->key, *entry->value.at);
        if (!its || *entry->value.at == '{' || (rule && rule->form != FORM_HARMLESS) ||
            key_counts_layers(entry->key) || key_is_apart_from_layers(entry->key))
            continue;
        if (!values_agree(entry->value, its->value))
            return entry->path;
    }
    return NULL;
}
