#include "parts/stacks.h"

#include "arch/keys.h"
#include "arch/layer_keys.h"
#include "arch/names.h"
#include "arch/patterns.h"
#include "base/text.h"
#include "tensor/slice.h"

/* Each stack is compared with each count. */
enum { STACKS_MAX = 1024, COUNTS_MAX = 64, STACKS_SHOWN = 8, NO_FIT = -1000 };

void stacks_free(struct stacks *stacks)
{
    free(stacks->all.items);
    map_free(&stacks->by_name);
    arena_free(&stacks->arena);
}

bool stacks_add(struct stacks *stacks, const char *name)
{
    char start[PATH_MAX];
    const char *digits = find_number(name);
    if (!digits || !path_format(start, "%.*s", (int)(digits - name), name))
        return true;
    uint32_t position = map_get(&stacks->by_name, start);
    if (position == NOT_FOUND) {
        struct layer_stack stack = {arena_strdup(&stacks->arena, start)};
        position = (uint32_t)stacks->all.count;
        if (position == STACKS_MAX)
            return REFUSE("the model has more than %d stacks of numbered tensors", STACKS_MAX);
        if (!stack.name || !VEC_PUSH(&stacks->all, stack) ||
            !map_add(&stacks->by_name, stack.name, position, NULL))
            return false;
    }
    struct layer_stack *stack = &stacks->all.items[position];
    stack->count = max_u64(stack->count, strtoull(digits, NULL, 10) + 1);
    return true;
}

const char *stack_rest(const struct layer_stack *stack, const char *name, uint64_t *layer)
{
    const char *digits = starts_with(name, stack->name) ? find_number(name) : NULL;
    if (!digits || digits != name + strlen(stack->name))
        return NULL;
    *layer = strtoull(digits, NULL, 10);
    return strchr(digits, '.') + 1;
}

static bool is_of_layers(const struct layer_stack *stack)
{
    return name_is(stack->name, IS_STACK) && !name_is(stack->name, PREDICTS_FURTHER);
}

enum likeness { ANY_STACK, OF_LAYERS, IS_NAMED, STARTS_SO, HAS_IT };

static bool is_like(const struct layer_stack *stack, enum likeness likeness, const char *prefix)
{
    size_t length = strlen(prefix);
    switch (likeness) {
    case ANY_STACK:
        return true;
    case OF_LAYERS:
        return is_of_layers(stack);
    case IS_NAMED:
        return starts_with(stack->name, prefix) && strlen(stack->name) <= length + 1;
    case STARTS_SO:
        return starts_with(stack->name, prefix) && is_of_layers(stack);
    case HAS_IT:
        return strstr(stack->name, prefix) && is_of_layers(stack);
    }
    return false;
}

/* Returns how many are like that, and leaves the last in `*found`. */
static size_t find_like(const struct stacks *stacks, enum likeness likeness, const char *prefix,
                        const struct layer_stack **found, struct buf *list)
{
    size_t count = 0;
    VEC_EACH (stack, &stacks->all) {
        if (!is_like(stack, likeness, prefix))
            continue;
        *found = stack;
        if (count++ < STACKS_SHOWN)
            buf_printf(list, "%s%.*s (%" PRIu64 ")", list->length ? ", " : "",
                       (int)min_u64(strlen(stack->name) - !!*stack->name, 200), stack->name,
                       stack->count);
    }
    return count;
}

static bool choose(const struct stacks *stacks, const char *prefix,
                   const struct layer_stack **found)
{
    AUTO_BUF struct buf list = {0};
    size_t count = 0;
    for (enum likeness like = IS_NAMED; prefix && !count && like <= HAS_IT; like++)
        count = find_like(stacks, like, prefix, found, &list);
    bool is_unknown = prefix && !count;
    if (!count && !(count = find_like(stacks, OF_LAYERS, "", found, &list)))
        count = find_like(stacks, ANY_STACK, "", found, &list);
    if (!buf_ok(&list))
        return false;
    if (!count)
        return REFUSE("it has no numbered layers, with names such as layers.0.weight");
    if (is_unknown)
        return REFUSE("it has no stack \"%.200s\"; there %s %s", prefix, count > 1 ? "are" : "is",
                      list.data);
    if (count > 1)
        return REFUSE("it has several stacks of layers: %s; choose one with --stack", list.data);
    return (*found)->count <= LAYERS_MAX ||
           REFUSE("%.200s* has more than %d layers", (*found)->name, LAYERS_MAX);
}

const struct layer_stack *stacks_choose(const struct stacks *stacks, const char *prefix)
{
    const struct layer_stack *found = NULL;
    return choose(stacks, prefix, &found) ? found : NULL;
}

void stack_counts_free(struct stack_counts *counts)
{
    free(counts->counts.items);
    free(counts->homes.items);
}

static enum tower tower_or_text(struct scope scope)
{
    return scope.tower ? scope.tower : TOWER_TEXT;
}

/* A component's folder says nothing of the stack, as its config has only that component. */
static const char *own_name(const struct layer_stack *stack)
{
    return path_name(stack->name);
}

static struct scope scope_of_entry(const struct config_entry *entry)
{
    struct scope scope = scope_of(entry->path);
    enum side own = scope_of(entry->key).side;
    scope.side = own ? own : scope.side;
    return scope;
}

static uint64_t count_extra(const struct model_config *config, const struct config_entry *count)
{
    uint64_t extra;
    bool has_extra =
        entry_is_number(model_config_find(config, count->object, EXTRA_LAYERS_KEY), &extra);
    return has_extra && extra < LAYERS_MAX ? extra : 0;
}

/* As "single" in num_single_layers, or "talker" in talker_config. */
static int rate_words(const char *path, const char *name)
{
    char word[32];
    int rating = 0;
    for (size_t length; *path; path += length + !!path[length]) {
        length = strcspn(path, "._");
        if (length >= sizeof word)
            continue;
        memcpy(word, path, length);
        word[length] = '\0';
        if (!has_word("n num hidden layer layers depth blocks config text vision audio", word))
            rating += strstr(name, word) ? 2 : -1;
    }
    return rating;
}

/* How likely it is that the entry counts that stack. */
static int rate(const struct model_config *config, const struct config_entry *count,
                const struct layer_stack *stack)
{
    struct scope own = scope_of_entry(count), its = scope_of(own_name(stack));
    uint64_t number;
    if (!entry_is_number(count, &number) || !number || !scopes_overlap(own, its) ||
        !starts_with(stack->name, config->prefix))
        return NO_FIT;
    if (number != stack->count && number + count_extra(config, count) != stack->count)
        return NO_FIT;
    return 8 * (tower_or_text(own) == tower_or_text(its)) + 2 * (own.side && own.side == its.side) +
           rate_words(count->path, own_name(stack));
}

struct counting {
    const struct model_config *config;
    const struct config_entry *counts[COUNTS_MAX];
    size_t count;
};

static int best_rating(const struct counting *counting, const struct layer_stack *stack)
{
    int best = NO_FIT;
    for (size_t i = 0; i < counting->count; i++) {
        int rating = rate(counting->config, counting->counts[i], stack);
        best = rating > best ? rating : best;
    }
    return best;
}

/* Another stack that has no better count, and that this one fits at least as well. */
static const struct layer_stack *find_rival(const struct counting *counting,
                                            const struct stacks *stacks,
                                            const struct layer_stack *stack,
                                            const struct config_entry *count, bool *is_better)
{
    const struct layer_stack *rival = NULL;
    int own = rate(counting->config, count, stack);
    VEC_EACH (other, &stacks->all) {
        if (other == stack || name_is(other->name, PREDICTS_FURTHER) ||
            (is_of_layers(stack) && !is_of_layers(other)))
            continue;
        int rating = rate(counting->config, count, other);
        if (rating < own || rating != best_rating(counting, other))
            continue;
        rival = other;
        *is_better |= rating > own;
    }
    return rival;
}

static bool add_count(struct stack_counts *counts, const struct config_entry *count)
{
    bool has_home = false;
    VEC_EACH (home, &counts->homes)
        has_home |= str_eq(*home, count->object);
    return entry_is_number(count, &counts->own) && VEC_PUSH(&counts->counts, count) &&
           (has_home || VEC_PUSH(&counts->homes, count->object));
}

/* BART and Whisper repeat the encoder's count under the usual name. */
static bool add_plain_count(struct stack_counts *counts, const struct model_config *config)
{
    const struct config_entry *first = counts->counts.items[0];
    const struct config_entry *plain = model_config_find(config, first->object, LAYERS_KEY);
    uint64_t number;
    bool repeats = scope_of(first->key).side == SIDE_ENCODER && entry_is_number(plain, &number) &&
                   number == counts->own;
    return !repeats || add_count(counts, plain);
}

/* A tower's object may leave the count to the loader's default, and a list may stand for it. */
static bool find_uncounted_home(struct stack_counts *counts, const struct counting *counting,
                                const struct layer_stack *stack)
{
    const struct model_config *config = counting->config;
    bool is_of_vision = scope_of(own_name(stack)).tower == TOWER_VISION;
    const char *home = is_of_vision ? "vision_config" : TEXT_KEY;
    if (!is_of_layers(stack) || scope_of(own_name(stack)).tower == TOWER_AUDIO ||
        (is_of_vision && !ends_with(stack->name, "encoder.layers.")))
        return true;
    if (!model_config_find(config, home, TYPE_KEY)) {
        home = "";
        if (is_of_vision || !(model_config_find(config, home, LAYER_TYPES_KEY) ||
                              model_config_find(config, home, "layers_block_type")))
            return true;
    }
    for (size_t i = 0; i < counting->count; i++)
        if (str_eq(counting->counts[i]->object, home))
            return true;
    return VEC_PUSH(&counts->homes, home);
}

bool stack_counts_find(struct stack_counts *counts, const struct model_config *config,
                       const struct stacks *stacks, const struct layer_stack *stack)
{
    struct counting counting = {config};
    counts->own = stack->count;
    VEC_EACH (entry, &config->entries)
        if (counting.count < COUNTS_MAX && key_counts_layers(entry->key))
            counting.counts[counting.count++] = entry;
    int best = best_rating(&counting, stack);
    for (size_t i = 0; best != NO_FIT && i < counting.count; i++) {
        const struct config_entry *count = counting.counts[i];
        bool is_anothers = false;
        if (rate(config, count, stack) != best)
            continue;
        const struct layer_stack *rival = find_rival(&counting, stacks, stack, count, &is_anothers);
        if (is_anothers)
            continue;
        counts->sharer = counts->counts.count ? counts->sharer : rival;
        if (!add_count(counts, count))
            return false;
    }
    return counts->counts.count ? add_plain_count(counts, config)
                                : find_uncounted_home(counts, &counting, stack);
}

bool stacks_have_count(const struct stacks *stacks, const struct config_entry *entry)
{
    uint64_t number;
    if (!matches_any("num_*layers *_num_*layers num_*blocks *depth", entry->key) ||
        !entry_is_number(entry, &number))
        return false;
    VEC_EACH (stack, &stacks->all)
        if (stack->count == number && rate_words(entry->key, own_name(stack)) > 0)
            return true;
    return false;
}

/* Whether an object between the home and the entry is that of another model. */
static bool lies_in_other_model(const struct model_config *config, const struct config_entry *entry,
                                const char *rest)
{
    char object[PATH_MAX];
    const char *end = entry->path + strlen(entry->object);
    for (const char *dot = rest; (dot = strchr(dot, '.')) && dot <= end; dot++) {
        if (!path_format(object, "%.*s", (int)(dot - entry->path), entry->path))
            return true;
        const struct config_entry *type = model_config_find(config, object, TYPE_KEY);
        if (model_config_find(config, object, LAYERS_KEY) ||
            model_config_find(config, object, "depth") || (type && config_value_is_on(type->value)))
            return true;
    }
    return false;
}

const char *stack_setting_path(const struct stack_counts *counts, const struct model_config *config,
                               const struct layer_stack *stack, const struct config_entry *entry)
{
    struct scope its = scope_of(own_name(stack));
    VEC_EACH (home, &counts->homes) {
        size_t length = strlen(*home);
        if (!starts_with(entry->path, *home) || (length && entry->path[length] != '.'))
            continue;
        const char *rest = entry->path + length + !!length;
        struct scope own = scope_of(rest);
        enum tower tower = its.tower ? its.tower : tower_or_text(scope_of(*home));
        bool is_elsewhere =
            sides_are_opposite(own.side, its.side) || (own.tower && own.tower != tower);
        if (!is_elsewhere && !lies_in_other_model(config, entry, rest))
            return rest;
    }
    return NULL;
}

bool numbers_select(number_list *numbers, const char *selector, uint64_t count)
{
    AUTO_ARENA struct arena arena = {0};
    struct spec whole = {&dtypes[DTYPE_U8], &count, 1};
    struct slice slice;
    if (!*selector || selector[strspn(selector, "0123456789:+- ")])
        return REFUSE("\"%.200s\" is no LIST; join numbers and ranges with +, as in 0:20+24+26:",
                      selector);
    if (!slice_make(&slice, &whole, selector, &arena)) {
        error_prefix("%.200s", selector);
        return FAIL_AS(ERROR_REQUEST);
    }
    const struct axis_choice *choice = slice.axes;
    if (!choice->count)
        return REFUSE("%.200s names none of the numbers from 0 to %" PRIu64, selector, count - 1);
    if (choice->count + numbers->count > max_u64(count, LAYERS_MAX))
        return REFUSE("the LIST has more than %d numbers", LAYERS_MAX);
    for (const struct index_run *run = choice->runs; run < choice->runs + choice->run_count; run++)
        for (uint64_t i = 0; i < run->count; i++)
            if (!VEC_PUSH(numbers, run_index(run, i)))
                return false;
    return true;
}
