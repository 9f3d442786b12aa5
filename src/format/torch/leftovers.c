#include "format/torch/leftovers.h"

#include "base/text.h"
#include "format/torch/numpy.h"

#define NOTE(leftovers, format, ...) \
    source_add_notice((leftovers)->source, "%s: " format, (leftovers)->file_name, __VA_ARGS__)

/* The tensors below a value that nothing had accounted for. */
struct hidden {
    uint64_t count;
    bool has_weights; /* one is a parameter, or is packed as quantised layers pack theirs */
};

bool is_any_tensor(const struct value *value)
{
    return torch_is_tensor(value) || numpy_is_array(value);
}

bool is_long_bytes(const struct value *value)
{
    struct pickled_bytes bytes;
    return value_bytes(value, &bytes) && bytes.size > TEXT_LIMIT;
}

/* Gives `mark` to each item that has none of `passed`, and queues it. */
static bool push_items(value_list *pending, const struct value *value, uint8_t passed, uint8_t mark)
{
    for (size_t i = 0; value_has_items(value) && i < value->count; i++) {
        struct value *item = value->items[i];
        if (!value_has_items(item) || item->marks & passed)
            continue;
        item->marks |= mark;
        if (!VEC_PUSH(pending, item))
            return false;
    }
    return true;
}

static bool push_unseen_items(value_list *pending, const struct value *value)
{
    return push_items(pending, value, SEEN | LEFT_OVER, SEEN);
}

static bool mark_all_below(const struct value *value)
{
    AUTO_VEC value_list pending = {0};
    bool ok = push_unseen_items(&pending, value);
    while (ok && pending.count)
        ok = push_unseen_items(&pending, pending.items[--pending.count]);
    return ok;
}

static bool mark_values(struct value *tensor, bool *readable)
{
    struct torch_tensor view;
    *readable = torch_read_tensor(tensor, &view);
    if (!*readable)
        return mark_all_below(tensor);
    view.storage.record->marks |= SEEN;
    return true;
}

bool mark_tensor(struct value *tensor)
{
    bool readable;
    if (tensor->marks & SEEN)
        return true;
    tensor->marks |= SEEN;
    return mark_values(tensor, &readable);
}

/* It keeps its own stack, so any depth is safe. */
static bool find_hidden(struct value *holder, struct hidden *hidden)
{
    AUTO_VEC value_list pending = {0};
    *hidden = (struct hidden){0};
    holder->marks |= SEEN;
    bool ok = push_unseen_items(&pending, holder);
    while (ok && pending.count) {
        struct value *value = pending.items[--pending.count];
        if (is_any_tensor(value)) {
            bool readable;
            ok = mark_values(value, &readable);
            hidden->count++;
            hidden->has_weights |= !readable || torch_is_parameter(value);
        } else {
            ok = push_unseen_items(&pending, value);
        }
    }
    return ok;
}

bool leftovers_add(struct leftovers *leftovers, struct value *value, enum leftover_kind kind,
                   const char *place)
{
    enum { PLACES_KEPT = 10000 };
    struct leftover leftover = {.value = value, .kind = kind};
    if (value->marks & LEFT_OVER)
        return true;
    value->marks |= LEFT_OVER;
    if (leftovers->list.count < PLACES_KEPT) {
        leftover.place = arena_printf(&leftovers->arena, "%.200s", place);
        if (!leftover.place)
            return false;
    }
    return VEC_PUSH(&leftovers->list, leftover);
}

static const char *class_of(const struct value *value)
{
    if (ends_with(value_callee(value), "._reconstructor") && value_argument(value, 0))
        value = value_argument(value, 0);
    else if (value->kind == PICKLED_CALL)
        value = value->items[CALL_FUNCTION];
    /* The legacy format wraps the class of a module: ("module", class, file, source). */
    if (value->kind == PICKLED_PERSISTENT && value->items[0]->kind == PICKLED_TUPLE &&
        value->items[0]->count > 1)
        value = value->items[0]->items[1];
    return value->kind == PICKLED_GLOBAL ? value->text : "an object";
}

/* These are no more worth a notice than a number or a string is. */
static bool is_plain_data(const struct value *value)
{
    if (has_word("_codecs.encode torch.Size torch.device __builtin__.set builtins.set",
                 value_callee(value)))
        return true;
    return value->kind == PICKLED_GLOBAL && starts_with(value->text, "torch.") &&
           !strchr(value->text + strlen("torch."), '.');
}

static const char *place_of(const struct leftover *leftover)
{
    return leftover->place ? leftover->place : "...";
}

static bool tell_of_other_data(struct leftovers *leftovers, const struct leftover *leftover)
{
    const char *class_name = class_of(leftover->value);
    uint32_t earlier;
    if (leftover->kind != LEFTOVER_OBJECT || !leftover->place)
        return true;
    if (is_long_bytes(leftover->value))
        class_name = "a long string of bytes";
    else if (is_plain_data(leftover->value))
        return true;
    if (!map_add(&leftovers->classes_told, class_name, 0, &earlier))
        return false;
    if (earlier != NOT_FOUND)
        return true;
    return NOTE(leftovers, "skipped %.200s at \"%s\", which is not a tensor", class_name,
                leftover->place);
}

static bool lose(struct leftovers *leftovers, const struct leftover *leftover, uint64_t count)
{
    const char *place = place_of(leftover), *name = *place ? place : class_of(leftover->value);
    if (!leftovers->first_hiding.value)
        leftovers->first_hiding = *leftover;
    if (leftover->kind == LEFTOVER_TOO_DEEP)
        return source_add_unread(leftovers->source, name,
                                 "%s: \"%s\" nests %" PRIu64
                                 " tensor%s deeper than the limit of %d levels",
                                 leftovers->file_name, place, count, plural(count), DEPTH_LIMIT);
    return source_add_unread(leftovers->source, name,
                             "%s: cannot read %" PRIu64 " tensor%s in %.200s at \"%s\" without "
                             "running its code; to keep all, save them in a dict with torch.save",
                             leftovers->file_name, count, plural(count), class_of(leftover->value),
                             place);
}

static bool tell_of_one(struct leftovers *leftovers, const struct leftover *leftover, bool in_model)
{
    struct hidden hidden;
    if (!find_hidden(leftover->value, &hidden))
        return false;
    if (!hidden.count)
        return tell_of_other_data(leftovers, leftover);
    if (!in_model)
        return NOTE(leftovers, "skipped %.200s at \"%s\", and the %" PRIu64 " tensor%s in it",
                    class_of(leftover->value), place_of(leftover), hidden.count,
                    plural(hidden.count));
    if (leftover->kind != LEFTOVER_MODULE || hidden.has_weights)
        return lose(leftovers, leftover, hidden.count);
    return NOTE(leftovers,
                "left out %" PRIu64 " tensor%s of %.200s at \"%s\", as its state_dict() does",
                hidden.count, plural(hidden.count), class_of(leftover->value), place_of(leftover));
}

bool leftovers_tell(struct leftovers *leftovers, bool in_model)
{
    const struct leftover *list = leftovers->list.items;
    /* Modules come last, so a tensor that another object holds too is judged as that object's. */
    for (size_t i = leftovers->told; i < leftovers->list.count; i++)
        if (list[i].kind != LEFTOVER_MODULE && !tell_of_one(leftovers, &list[i], in_model))
            return false;
    for (size_t i = leftovers->told; i < leftovers->list.count; i++)
        if (list[i].kind == LEFTOVER_MODULE && !tell_of_one(leftovers, &list[i], in_model))
            return false;
    leftovers->told = leftovers->list.count;
    return true;
}

static bool count_unseen_arrays(struct value *root, uint64_t *count)
{
    AUTO_VEC value_list pending = {0};
    bool ok = push_items(&pending, root, SWEPT, SWEPT);
    while (ok && pending.count) {
        const struct value *value = pending.items[--pending.count];
        *count += numpy_is_array(value) && !(value->marks & SEEN);
        ok = push_items(&pending, value, SWEPT, SWEPT);
    }
    return ok;
}

bool leftovers_tell_of_rest(struct leftovers *leftovers, const struct pickle_heap *heap,
                            struct value *root)
{
    uint64_t count = 0;
    if (!count_unseen_arrays(root, &count))
        return false;
    VEC_EACH (reference, &heap->persistent)
        count += torch_is_storage(*reference) && !((*reference)->marks & SEEN);
    if (!count)
        return true;
    return NOTE(leftovers, "left out %" PRIu64 " tensor%s used as an attribute or a key", count,
                plural(count));
}

bool leftovers_fail_without_tensors(const struct leftovers *leftovers)
{
    const struct leftover *hiding = &leftovers->first_hiding;
    if (hiding->value && hiding->kind == LEFTOVER_TOO_DEEP)
        return FAIL(EINVAL, "it nests tensors deeper than the limit of %d levels", DEPTH_LIMIT);
    if (hiding->value)
        return FAIL(EINVAL,
                    "it holds no tensors except inside objects such as %.200s, which stfs does not "
                    "run; save the model's state_dict() instead",
                    class_of(hiding->value));
    if (!leftovers->list.count)
        return FAIL(EINVAL, "it holds no tensors");
    return FAIL(EINVAL, "it holds no tensors, only objects such as %.200s, which stfs does not run",
                class_of(leftovers->list.items[0].value));
}

void leftovers_free(struct leftovers *leftovers)
{
    free(leftovers->list.items);
    map_free(&leftovers->classes_told);
    arena_free(&leftovers->arena);
}
