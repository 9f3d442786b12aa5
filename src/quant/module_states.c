#include "quant/module_states.h"

#include "arch/linears.h"
#include "arch/names.h"
#include "base/json_writer.h"
#include "base/report.h"
#include "base/text.h"

/* The parts that loaders put in front of a name, or take away. */
#define WRAPPERS "model language_model text_model transformer"
#define ANY_WRAPPERS "((model|language_model|text_model|transformer)\\.)*"
#define ANY_START "(.*\\.)?"

void states_free(struct module_states *states)
{
    free(states->modules.items);
    arena_free(&states->arena);
}

size_t module_length(const char *weight)
{
    const char *dot = strrchr(weight, '.');
    return dot ? (size_t)(dot - weight) : strlen(weight);
}

static bool add(struct module_states *states, const char *weight, const char *group)
{
    const char *name = arena_copy(&states->arena, weight, module_length(weight));
    return name && VEC_PUSH(&states->modules, (struct module_state){name, group});
}

bool states_add_dense(struct module_states *states, const char *name, size_t rank)
{
    enum matrix_kind kind = rank == 3 ? matrix_kind_of(name, rank) : MATRIX_UNKNOWN;
    bool is_listed = (rank == 2 && ends_with(name, ".weight")) || kind == MATRIX_LINEAR ||
                     kind == MATRIX_FUSED_EXPERTS;
    return !is_listed || add(states, name, NULL);
}

bool states_add_quantised(struct module_states *states, const struct group *group)
{
    if (group->pieces)
        return REFUSE("stfs changes the experts of this model only all at once; undo, or "
                      "dequantise all of it first");
    return add(states, group->name, group->config_group ? group->config_group : OLD_GROUP);
}

bool states_add_new(struct module_states *states, const char *name)
{
    return add(states, name, NEW_GROUP);
}

static bool is_same_group(const char *a, const char *b)
{
    return a && b ? str_eq(a, b) : a == b;
}

/* The length of the start that a module shares with the other experts of its layer, or 0. */
static size_t experts_of(const char *module)
{
    return ends_with(module, ".experts") ? strlen(module) : experts_length(module);
}

/* Finds two modules that a loader holds in one tensor, and that are not quantised alike. */
static bool find_mixture(const struct module_states *states, bool of_experts,
                         const struct module_state *pair[static 2])
{
    AUTO_MAP struct map firsts = {0};
    AUTO_ARENA struct arena arena = {0};
    pair[0] = pair[1] = NULL;
    VEC_EACH (module, &states->modules) {
        AUTO_BUF struct buf key = {0};
        const char *weight = arena_printf(&arena, "%s.weight", module->name);
        if (!weight)
            return false;
        if (of_experts && experts_of(module->name))
            buf_add(&key, module->name, experts_of(module->name));
        else
            (of_experts ? buf_str : buf_joined_name)(&key, weight);
        const char *kept = buf_ok(&key) ? arena_strdup(&arena, key.data) : NULL;
        uint32_t first;
        if (!kept || !map_add(&firsts, kept, (size_t)(module - states->modules.items), &first))
            return false;
        if (first != NOT_FOUND &&
            !is_same_group(states->modules.items[first].group, module->group)) {
            pair[0] = &states->modules.items[first];
            pair[1] = module;
            break;
        }
    }
    return true;
}

bool states_check(const struct module_states *states, bool vllm_reads_it)
{
    const struct module_state *pair[2];
    if (!find_mixture(states, true, pair))
        return false;
    if (*pair)
        return REFUSE("loaders keep \"%.300s\" and \"%.300s\" together, so choose all experts of a "
                      "layer or none",
                      pair[0]->name, pair[1]->name);
    if (vllm_reads_it && !find_mixture(states, false, pair))
        return false;
    if (*pair)
        notice("vLLM and SGLang join \"%s\" and \"%s\", and refuse the model unless such weights "
               "are quantised alike",
               pair[0]->name, pair[1]->name);
    return true;
}

static const char *last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

/* All zeros is an empty one. */
struct text_set {
    struct map map;
    string_list texts;
    struct arena arena;
};

static void set_free(struct text_set *set)
{
    map_free(&set->map);
    free(set->texts.items);
    arena_free(&set->arena);
}
#define AUTO_SET CLEANUP(set_free)

/* Returns its position, or NOT_FOUND on failure. */
static uint32_t set_add(struct text_set *set, const char *text, size_t length)
{
    const char *copy = arena_copy(&set->arena, text, length);
    uint32_t earlier;
    if (!copy || !map_add(&set->map, copy, set->texts.count, &earlier))
        return NOT_FOUND;
    if (earlier != NOT_FOUND)
        return earlier;
    return VEC_PUSH(&set->texts, copy) ? (uint32_t)(set->texts.count - 1) : NOT_FOUND;
}

static bool set_take(struct text_set *set, const char *text)
{
    return set_add(set, text, strlen(text)) != NOT_FOUND;
}

/* transformers also leaves dense whatever only ends with a name of the list. */
static bool ends_any(const struct text_set *last_parts, const char *name)
{
    for (size_t i = 0; !strchr(name, '.') && i < last_parts->texts.count; i++)
        if (ends_with(last_parts->texts.items[i], name))
            return true;
    return false;
}

bool states_put_dense_names(struct buf *out, const struct module_states *states)
{
    AUTO_SET struct text_set names = {0}, quantised = {0};
    VEC_EACH (module, &states->modules)
        if (module->group && !set_take(&quantised, last_part(module->name)))
            return false;
    /* A head that is tied has no tensor, but is a linear layer all the same. */
    if (!set_take(&names, "lm_head"))
        return false;
    VEC_EACH (module, &states->modules) {
        size_t experts = experts_of(module->name);
        if (!module->group && ((experts && set_add(&names, module->name, experts) == NOT_FOUND) ||
                               !set_take(&names, module->name)))
            return false;
    }
    VEC_EACH (name, &names.texts)
        if (!ends_any(&quantised, *name))
            json_put_text(out, NULL, *name);
    return true;
}

static void buf_literal(struct buf *out, const char *text, size_t length)
{
    for (const char *at = text; at < text + length; at++) {
        if (*at == '\n' || strchr(".^$*+?()[]{}|\\", *at))
            buf_char(out, '\\');
        buf_char(out, (char)(*at == '\n' ? 'n' : *at));
    }
}

static const char *skip_wrappers(const char *name)
{
    char part[sizeof WRAPPERS];
    for (size_t length; (length = strcspn(name, ".")) < sizeof part && name[length];) {
        *(char *)mempcpy(part, name, length) = '\0';
        if (!has_word(WRAPPERS, part))
            break;
        name += length + 1;
    }
    return name;
}

/* The modules whose names differ only in the number of their layer, and of their expert. */
struct family {
    struct buf numbers; /* of the layers in which it has the group that is being listed */
    bool has_others;
};

struct patterns {
    const char *group;
    struct text_set found;
    struct text_set keys; /* of the families: a pattern, with a newline for the number */
    VEC(struct family) families;
    struct text_set members;        /* the names that have added their number */
    struct text_set quantised_tops; /* the last parts of those outside the layers, and towers */
    bool has_quantised_router;
};

static void patterns_free(struct patterns *patterns)
{
    VEC_EACH (family, &patterns->families)
        buf_free(&family->numbers);
    free(patterns->families.items);
    set_free(&patterns->found);
    set_free(&patterns->keys);
    set_free(&patterns->members);
    set_free(&patterns->quantised_tops);
}

static bool add_found(struct patterns *patterns, struct buf *pattern)
{
    return buf_ok(pattern) && set_take(&patterns->found, pattern->data);
}

static bool add_to_family(struct patterns *patterns, const struct module_state *module)
{
    AUTO_BUF struct buf key = {0};
    const char *name = skip_wrappers(module->name), *number = find_number(name);
    const char *rest = strchr(number, '.');
    size_t experts = experts_of(rest),
           length = experts ? (size_t)(rest - name) + experts : strlen(name);
    buf_str(&key, ANY_WRAPPERS);
    buf_literal(&key, name, (size_t)(number - name));
    buf_char(&key, '\n');
    buf_literal(&key, rest, (size_t)(name + length - rest));
    buf_str(&key, experts ? "(\\..*)?$" : "$");
    if (!buf_ok(&key))
        return false;
    uint32_t position = set_add(&patterns->keys, key.data, key.length);
    if (position == NOT_FOUND || (position == patterns->families.count &&
                                  !VEC_PUSH(&patterns->families, (struct family){0})))
        return false;
    struct family *family = &patterns->families.items[position];
    size_t members = patterns->members.texts.count;
    bool is_listed = is_same_group(module->group, patterns->group);
    family->has_others |= !is_listed;
    if (!is_listed)
        return true;
    if (set_add(&patterns->members, name, length) == NOT_FOUND)
        return false;
    if (patterns->members.texts.count > members)
        buf_printf(&family->numbers, "%s%.*s", family->numbers.length ? "|" : "",
                   (int)(rest - number), number);
    return buf_ok(&family->numbers);
}

static bool add_families(struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->families.count; i++) {
        const struct family *family = &patterns->families.items[i];
        const char *key = patterns->keys.texts.items[i], *gap = strchr(key, '\n');
        AUTO_BUF struct buf pattern = {0};
        if (!family->numbers.length)
            continue;
        buf_add(&pattern, key, (size_t)(gap - key));
        if (family->has_others)
            buf_printf(&pattern, "(%s)%s", family->numbers.data, gap + 1);
        else
            buf_printf(&pattern, "\\d+%s", gap + 1);
        if (!add_found(patterns, &pattern))
            return false;
    }
    return true;
}

static bool is_router(const char *module)
{
    return has_word("gate router", last_part(module));
}

static bool note_quantised(struct patterns *patterns, const char *module)
{
    const char *tower = find_tower(module);
    patterns->has_quantised_router |= is_router(module);
    if (!find_number(module) && !set_take(&patterns->quantised_tops, last_part(module)))
        return false;
    /* With its dot, it is told from a last part. */
    return !tower ||
           set_add(&patterns->quantised_tops, tower, strcspn(tower, ".") + 1) != NOT_FOUND;
}

/* One pattern covers all heads, also those that are tied and so have no name in the files. */
static bool add_all_outside_layers(struct patterns *patterns)
{
    AUTO_BUF struct buf pattern = {0};
    buf_str(&pattern, "(?!" ANY_START "(\\d+\\.");
    VEC_EACH (part, &patterns->quantised_tops.texts) {
        if (ends_with(*part, "."))
            continue;
        buf_char(&pattern, '|');
        buf_literal(&pattern, *part, strlen(*part));
        buf_char(&pattern, '$');
    }
    buf_str(&pattern, ")).*");
    return add_found(patterns, &pattern);
}

static bool add_module(struct patterns *patterns, const struct module_state *module)
{
    AUTO_BUF struct buf pattern = {0}, tower = {0};
    const char *name = module->name, *start = patterns->group ? NULL : find_tower(name);
    bool is_listed = is_same_group(module->group, patterns->group);
    if (start)
        buf_add(&tower, start, strcspn(start, ".") + 1);
    if (!buf_ok(&tower))
        return false;
    buf_str(&pattern, ANY_START);
    if (start && map_get(&patterns->quantised_tops.map, tower.data) == NOT_FOUND) {
        buf_literal(&pattern, tower.data, tower.length);
    } else if (is_listed && !patterns->group && is_router(name) &&
               !patterns->has_quantised_router) {
        buf_str(&pattern, "(gate|router)$");
    } else if (find_number(name)) {
        return add_to_family(patterns, module);
    } else if (is_listed && patterns->group) {
        buf_literal(&pattern, skip_wrappers(name), strlen(skip_wrappers(name)));
        buf_char(&pattern, '$');
    } else {
        return true;
    }
    return add_found(patterns, &pattern);
}

bool states_put_patterns(struct buf *out, const struct module_states *states, const char *group,
                         const char *mark)
{
    CLEANUP(patterns_free) struct patterns patterns = {group};
    VEC_EACH (module, &states->modules)
        if (module->group && !note_quantised(&patterns, module->name))
            return false;
    if (!group && !add_all_outside_layers(&patterns))
        return false;
    VEC_EACH (module, &states->modules)
        if (!add_module(&patterns, module))
            return false;
    if (!add_families(&patterns))
        return false;
    VEC_EACH (pattern, &patterns.found.texts) {
        const char *entry = arena_printf(&patterns.found.arena, "%s%s", mark, *pattern);
        if (!entry)
            return false;
        json_put_text(out, NULL, entry);
    }
    return true;
}
