/* Keeping some experts of each mixture, with their rows of the router. */
#include "arch/names.h"
#include "base/text.h"
#include "parts/listed_modules.h"
#include "parts/mixtures.h"

#define FORMS \
    "a list of experts, a list of such lists, or an object with one for each layer's number"

static bool read_experts(struct mixture *mixture, struct json_span list)
{
    struct json json = config_open(list);
    uint64_t expert;
    for (json_enter(&json, '['); json_element(&json) && json_u64(&json, &expert);)
        if (!VEC_PUSH(&mixture->kept, expert))
            return false;
    return json_finish(&json) ||
           REFUSE("the list for %.200s* must hold whole numbers", mixture->prefix);
}

/* A key is a layer's number, or the start of the names of a mixture. */
static struct json_span find_list(const struct settings *lists, const struct mixture *mixture,
                                  bool *is_used)
{
    char key[PATH_MAX];
    uint32_t found = NOT_FOUND;
    if (!mixture->is_extra && path_format(key, "%" PRIu64, mixture->layer))
        found = map_get(&lists->by_key, key);
    for (const char *dot = strchr(find_number(mixture->prefix), '.'); dot && found == NOT_FOUND;
         dot = strchr(dot + 1, '.'))
        if (path_format(key, "%.*s", (int)(dot - mixture->prefix), mixture->prefix))
            found = map_get(&lists->by_key, key);
    if (found == NOT_FOUND)
        return (struct json_span){0};
    is_used[found] = true;
    return lists->entries.items[found].value;
}

static bool read_object(struct mixtures *mixtures, struct json_span object)
{
    AUTO_SETTINGS struct settings lists = {0};
    if (!settings_read(&lists, object))
        return false;
    AUTO_FREE bool *is_used = mem_zeroed(lists.entries.count, sizeof *is_used);
    if (!is_used)
        return false;
    VEC_EACH (mixture, &mixtures->all) {
        struct json_span list = find_list(&lists, mixture, is_used);
        const char *digits = find_number(mixture->prefix);
        const char *key = mixture->is_extra ? mixture->prefix : digits;
        if (!list.at)
            return REFUSE("it has no list for %.200s*, under the key \"%.*s\"", mixture->prefix,
                          (int)(strchr(digits, '.') - key), key);
        if (!read_experts(mixture, list))
            return false;
    }
    VEC_EACH (entry, &lists.entries)
        if (!is_used[entry - lists.entries.items] && config_value_is_on(entry->value))
            return REFUSE("the key \"%.200s\" is given twice, or names no layer with experts",
                          entry->key);
    return true;
}

/* There is one for each layer with experts, or one for each layer. */
static bool read_lists(struct mixtures *mixtures, struct json_span whole)
{
    AUTO_VEC VEC(struct json_span) lists = {0};
    struct json json = config_open(whole);
    struct json_span list;
    size_t count = mixtures->all.count;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &list);)
        if (!VEC_PUSH(&lists, list))
            return false;
    bool is_flat = !lists.count || is_digit(*lists.items[0].at);
    bool is_by_layer = lists.count != count && lists.count == mixtures->target.stack->count &&
                       !mixtures->all.items[count - 1].is_extra;
    if (!is_flat && !is_by_layer && lists.count != count)
        return REFUSE("it has %zu lists, but %zu layer%s experts, of which the last is %.200s*",
                      lists.count, count, count == 1 ? " has" : "s have",
                      mixtures->all.items[count - 1].prefix);
    for (size_t i = 0; i < count; i++) {
        struct mixture *mixture = &mixtures->all.items[i];
        if (!read_experts(mixture, is_flat ? whole : lists.items[is_by_layer ? mixture->layer : i]))
            return false;
    }
    return true;
}

static bool read_json(struct mixtures *mixtures, const char *text)
{
    struct json json = json_open(text, strlen(text));
    struct json_span whole;
    if (!json_skip(&json, &whole) || !json_finish(&json))
        return FAIL_AS(ERROR_REQUEST);
    if (*whole.at != '{' && *whole.at != '[')
        return REFUSE("it must hold " FORMS);
    return (*whole.at == '{' ? read_object : read_lists)(mixtures, whole);
}

static bool choose(struct mixtures *mixtures, const char *list, bool is_json)
{
    if (is_json)
        return read_json(mixtures, list) || FAIL_IN("--keep @FILE");
    VEC_EACH (mixture, &mixtures->all)
        if (!numbers_select(&mixture->kept, list, mixture->count))
            return false;
    return true;
}

/* For each expert, one more than its new number, or 0. The caller frees it. */
static uint64_t *number_anew(const struct mixture *mixture)
{
    uint64_t *places = mem_zeroed(mixture->count, sizeof *places);
    bool ok =
        places && (mixture->kept.count || REFUSE("%.200s* would keep no expert", mixture->prefix));
    for (size_t i = 0; ok && i < mixture->kept.count; i++) {
        uint64_t expert = mixture->kept.items[i];
        if (expert >= mixture->count)
            ok = REFUSE("%.200s* has no expert %" PRIu64 ", since it has %" PRIu64, mixture->prefix,
                        expert, mixture->count);
        else if (places[expert])
            ok = REFUSE("expert %" PRIu64 " of %.200s* is named twice", expert, mixture->prefix);
        else
            places[expert] = i + 1;
    }
    if (ok)
        return places;
    free(places);
    return NULL;
}

static bool move_expert(const struct parts_step *step, const struct mixture *mixture,
                        const struct mixture_member *member, uint64_t place)
{
    char name[PATH_MAX];
    if (!place)
        return rework_remove(step->rework, member->tensor->name);
    if (place - 1 == member->expert)
        return true;
    return path_format(name, "%s" EXPERTS_PART ".%" PRIu64 "%s", mixture->prefix, place - 1,
                       strchr(member->rest + strlen(EXPERTS_PART "."), '.')) &&
           rework_move(step->rework, member->tensor->name, name);
}

/* One value for the whole weight, or one row of scales for all of its rows. */
static bool is_for_all(const struct mixture_member *member)
{
    const struct spec *spec = member->tensor->spec;
    bool is_scale = member->named->role == QUANTISED_SCALE && spec->dtype->kind == KIND_FLOAT;
    return !spec->rank || (spec->shape[0] == 1 && (is_scale || spec_count(spec) == 1) &&
                           spec->dtype->kind == KIND_FLOAT);
}

static bool cut_member(const struct parts_step *step, const struct mixture *mixture,
                       const struct mixture_member *member)
{
    const struct spec *spec = member->tensor->spec;
    const struct named_spec *named = member->named;
    bool is_dense = named->role == QUANTISED_NOT;
    bool is_table = named->role == QUANTISED_SCALE && named->use != SCALE_GRID &&
                    named->use != SCALE_ACTIVATIONS;
    /* A table of experts by token holds their numbers, and no row for each. */
    bool holds_numbers = is_dense && spec->dtype->kind != KIND_FLOAT && spec->dtype->block == 1;
    bool is_turned = member->role == EXPERT_ROUTER && is_dense && spec->rank == 2 &&
                     spec->shape[0] != mixture->count;
    if (!is_table && !holds_numbers && spec->rank && spec->shape[is_turned] == mixture->count)
        return step_take_indices(step, member->tensor, is_turned, &mixture->kept, 1);
    return (!is_table && is_for_all(member)) ||
           REFUSE("\"%.200s\" is %s, in which stfs cannot tell the %" PRIu64 " experts apart%s",
                  member->tensor->name, spec_label(spec).text, mixture->count,
                  is_dense ? "" : "; edit the dense model with -o dequantize");
}

static bool check_apart(const struct mixture *mixture, const struct mixture_member *member)
{
    const struct spec *spec = member->tensor->spec;
    for (size_t axis = 0; !mixture->is_layer && axis < spec->rank; axis++)
        if (spec->shape[axis] == mixture->count)
            return REFUSE("\"%.200s\" is %s, and may have a part for each expert, but stfs does "
                          "not know that name",
                          member->tensor->name, spec_label(spec).text);
    return true;
}

static bool keeps_all(const struct mixture *mixture)
{
    for (size_t i = 0; i < mixture->kept.count; i++)
        if (mixture->kept.items[i] != i)
            return false;
    return mixture->kept.count == mixture->count;
}

static bool keep_in(const struct parts_step *step, const struct mixture *mixture)
{
    AUTO_FREE uint64_t *places = number_anew(mixture);
    bool has_router = false, ok = places;
    if (ok && keeps_all(mixture))
        return true;
    for (size_t i = 0; ok && i < mixture->members.count; i++) {
        const struct mixture_member *member = &mixture->members.items[i];
        has_router |= member->role == EXPERT_ROUTER;
        if (member->role == EXPERT_ONE)
            ok = move_expert(step, mixture, member, places[member->expert]);
        else if (member->role == EXPERT_NONE)
            ok = check_apart(mixture, member);
        else if (member->role != EXPERT_APART)
            ok = cut_member(step, mixture, member);
    }
    return ok && (has_router || REFUSE("%.200s* has no router that stfs knows, such as gate.weight",
                                       mixture->prefix));
}

static const struct mixture *find_listed(const struct mixtures *mixtures, const char *entry)
{
    struct listed_part part;
    bool is_in_stack = listed_part_of_stack(&part, entry, mixtures->target.stack) && part.digits;
    VEC_EACH (mixture, &mixtures->all)
        if (starts_with(entry, mixture->prefix) ||
            (is_in_stack && !mixture->is_extra && mixture->layer == strtoull(part.next, NULL, 10)))
            return mixture;
    return NULL;
}

static bool rename_module(void *context, const char *entry, string_list *new, struct arena *arena)
{
    struct listed_part part;
    if (!listed_part_find(&part, entry, EXPERTS_PART) || (!part.digits && !part.is_some_numbers))
        return VEC_PUSH(new, entry);
    const struct mixture *mixture = part.digits ? find_listed(context, entry) : NULL;
    if (!mixture)
        return FAIL(EINVAL, "chooses experts by a pattern; list them one by one first");
    VEC_EACH (expert, &mixture->kept)
        if (*expert == strtoull(part.next, NULL, 10))
            return listed_part_renumber(new, entry, part, (uint64_t)(expert - mixture->kept.items),
                                        arena);
    return true;
}

bool experts_keep(struct mixtures *mixtures, const struct parts_step *step, const char *list,
                  bool is_json)
{
    if (!choose(mixtures, list, is_json))
        return false;
    VEC_EACH (mixture, &mixtures->all)
        if (!keep_in(step, mixture))
            return false;
    return expert_settings_follow(mixtures, step) &&
           (source_is_gguf(step->plan->source) ||
            listed_modules_follow(step->files, step->plan, mixtures->target.prefix,
                                  (struct module_renaming){rename_module, mixtures}));
}
