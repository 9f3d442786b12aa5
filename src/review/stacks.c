#include "review/stacks.h"

#include <stdio.h>

enum { DIGITS_MAX = 9, KEY_SIZE = 48 };

/* The first part of a name that is a number and has more parts after it, or NULL. */
static const char *find_number(const char *name)
{
    for (const char *part = name; *part; part++) {
        size_t digits = strspn(part, "0123456789");
        if (digits && digits <= DIGITS_MAX && part[digits] == '.')
            return part;
        part += strcspn(part, "./");
        if (!*part)
            break;
    }
    return NULL;
}

static void spell_layer(char key[static KEY_SIZE], size_t stack, uint64_t number)
{
    snprintf(key, KEY_SIZE, "%zu %" PRIu64, stack, number);
}

static bool find_stack(struct stacks *stacks, const char *name, size_t length, size_t *position)
{
    AUTO_BUF struct buf prefix = {0};
    buf_add(&prefix, name, length);
    if (!buf_ok(&prefix))
        return false;
    *position = map_get(&stacks->by_prefix, prefix.data);
    if (*position != NOT_FOUND)
        return true;
    *position = stacks->list.count;
    struct stack stack = {arena_strdup(&stacks->arena, prefix.data)};
    return stack.prefix && VEC_PUSH(&stacks->list, stack) &&
           map_add(&stacks->by_prefix, stack.prefix, *position, NULL);
}

static bool add_name(struct stacks *stacks, const char *name, bool in_plan)
{
    const char *digits = find_number(name);
    char key[KEY_SIZE];
    size_t position;
    if (!digits)
        return true;
    if (!find_stack(stacks, name, (size_t)(digits - name), &position))
        return false;
    uint64_t number = strtoull(digits, NULL, 10);
    struct map *layers = in_plan ? &stacks->layers_after : &stacks->layers_before;
    spell_layer(key, position, number);
    if (map_get(layers, key) != NOT_FOUND)
        return true;
    struct stack *stack = &stacks->list.items[position];
    struct numbering *numbering = in_plan ? &stack->after : &stack->before;
    numbering->lowest = numbering->count++ ? min_u64(numbering->lowest, number) : number;
    numbering->highest = max_u64(numbering->highest, number);
    const char *kept = arena_strdup(&stacks->arena, key);
    return kept && map_add(layers, kept, 0, NULL);
}

/* A stack that has moved to a new prefix as a whole is still the one that a config counts. */
static bool follow_rename(struct stacks *stacks, const char *from, const char *to)
{
    const char *old_digits = find_number(from), *new_digits = find_number(to);
    size_t old, new;
    if (!old_digits || !new_digits)
        return true;
    if (!find_stack(stacks, from, (size_t)(old_digits - from), &old) ||
        !find_stack(stacks, to, (size_t)(new_digits - to), &new))
        return false;
    struct stack *list = stacks->list.items;
    if (!list[old].after.count && !list[new].before.count)
        list[new].before = list[old].before;
    return true;
}

bool stacks_find(struct stacks *stacks, const struct plan *plan)
{
    VEC_EACH (tensor, &plan->source->tensors)
        if (!add_name(stacks, tensor->name, false))
            return false;
    VEC_EACH (tensor, &plan->tensors)
        if (!add_name(stacks, tensor->name, true))
            return false;
    /* A layer may be all ties, before the edits or after them. */
    VEC_EACH (pair, &plan->source->metadata.pairs)
        if (source_find(plan->source, pair->value) && !add_name(stacks, pair->key, false))
            return false;
    VEC_EACH (pair, &plan->metadata.pairs)
        if (plan_find(plan, pair->value) && !add_name(stacks, pair->key, true))
            return false;
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_renamed(tensor) && !follow_rename(stacks, tensor->was->name, tensor->name))
            return false;
    return true;
}

void stacks_free(struct stacks *stacks)
{
    free(stacks->list.items);
    map_free(&stacks->by_prefix);
    map_free(&stacks->layers_before);
    map_free(&stacks->layers_after);
    arena_free(&stacks->arena);
}

bool stacks_have_layer(const struct stacks *stacks, const struct stack *stack, uint64_t number)
{
    char key[KEY_SIZE];
    spell_layer(key, (size_t)(stack - stacks->list.items), number);
    return map_get(&stacks->layers_after, key) != NOT_FOUND;
}
