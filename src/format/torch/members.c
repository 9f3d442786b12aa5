#include "format/torch/members.h"

static bool use_items(const struct value *items, struct members *members)
{
    if (!items || (items->kind != PICKLED_DICT && !value_is_sequence(items)))
        return false;
    bool keyed = items->kind == PICKLED_DICT;
    *members = (struct members){.items = items, .keyed = keyed, .count = items->count};
    if (keyed)
        members->count /= 2;
    return true;
}

bool find_plain_members(const struct value *value, struct members *members)
{
    const char *callee = value_callee(value);
    bool ordered = str_eq(callee, "collections.OrderedDict");
    if (!ordered && !str_eq(callee, "collections.defaultdict"))
        return use_items(value, members);
    const struct value *items = value->items[CALL_DICT], *pairs = value_argument(value, 0);
    *members = (struct members){.items = items, .keyed = true, .count = items->count / 2};
    if (ordered && pairs && value_is_sequence(pairs)) {
        members->pairs = pairs;
        members->pair_count = pairs->count;
        members->count += pairs->count;
    }
    return true;
}

bool find_subclass_members(const struct value *value, struct members *members)
{
    if (value->kind != PICKLED_CALL)
        return false;
    if (use_items(value->items[CALL_DICT], members) || use_items(value->items[CALL_LIST], members))
        return true;
    /* Protocol 1 passes the class, its built-in base, and the contents. */
    return ends_with(value_callee(value), "._reconstructor") &&
           use_items(value_argument(value, 2), members);
}

void add_member_name(struct buf *name, const struct value *key, size_t position)
{
    if (!key)
        buf_u64(name, position);
    else if (key->kind == PICKLED_TEXT || key->kind == PICKLED_GLOBAL)
        buf_add(name, key->text, key->count);
    else if (key->kind == PICKLED_INTEGER)
        buf_printf(name, "%" PRId64, key->integer);
    else if (key->kind == PICKLED_BOOL || key->kind == PICKLED_NONE)
        buf_str(name, key->kind == PICKLED_NONE ? "None" : key->integer ? "True" : "False");
    else
        buf_printf(name, "#%zu", position);
}

struct value *member_at(const struct members *members, size_t at, const struct value **key)
{
    *key = NULL;
    if (at < members->pair_count) {
        struct value *pair = members->pairs->items[at];
        if (!value_is_sequence(pair) || pair->count != 2)
            return pair;
        *key = pair->items[0];
        return pair->items[1];
    }
    at -= members->pair_count;
    if (!members->keyed)
        return members->items->items[at];
    *key = members->items->items[2 * at];
    return members->items->items[2 * at + 1];
}

const struct value *find_attributes(const struct value *value)
{
    if (value->kind != PICKLED_CALL)
        return NULL;
    const struct value *state = value->items[CALL_STATE];
    /* A class with __slots__ has a second dict for those. */
    if (state->kind == PICKLED_TUPLE && state->count == 2)
        state = state->items[0];
    return state->kind == PICKLED_DICT ? state : NULL;
}

static const struct value *find_attribute(const struct value *attributes, const char *name)
{
    for (size_t i = 0; i < attributes->count; i += 2)
        if (value_is_text(attributes->items[i], name))
            return attributes->items[i + 1];
    return NULL;
}

bool find_module(const struct value *attributes, struct module *module)
{
    static const char *const names[MODULE_PARTS] = {"_parameters", "_buffers", "_modules"};
    *module = (struct module){0};
    for (size_t i = 0; i < MODULE_PARTS; i++) {
        const struct value *part = find_attribute(attributes, names[i]);
        if (!part || !find_plain_members(part, &module->parts[i]))
            return false;
    }
    const struct value *unsaved = find_attribute(attributes, "_non_persistent_buffers_set");
    /* Before protocol 4, a set is a call with a list. */
    if (unsaved && unsaved->kind == PICKLED_CALL)
        unsaved = value_argument(unsaved, 0);
    use_items(unsaved, &module->unsaved);
    return true;
}

bool module_saves_buffer(const struct module *module, const struct value *name)
{
    if (!name || name->kind != PICKLED_TEXT)
        return true;
    for (size_t i = 0; i < module->unsaved.count; i++) {
        const struct value *key;
        if (value_is_text(member_at(&module->unsaved, i, &key), name->text))
            return false;
    }
    return true;
}
