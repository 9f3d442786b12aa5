#include "format/torch/flatten.h"

#include "format/torch/torch_tensor.h"

#define DEFAULT_KEY "state_dict"
#define NAMES_LIMIT (8 * MIB)
enum { DEPTH_LIMIT = 128, STEP_LIMIT = 10000000, TENSOR_LIMIT = 100000, NAMES_SHOWN = 5 };

enum {
    ON_PATH = 1, /* the walk is inside it, so meeting it again is a cycle */
    BARREN = 2,  /* it holds no tensor, so references to it cost nothing however they multiply */
    SEEN = 4,    /* its tensors are taken, or will be told of */
    DEFERRED = 8,
};

/* A value that the walk does not enter. */
struct skipped {
    struct value *value;
    const char *place; /* NULL past the first few */
};

struct walk {
    const struct flattening *job;
    struct buf name;
    unsigned depth;
    uint64_t steps, name_bytes, taken, found;
    bool told_of_cycle;

    bool outside; /* tensors are only listed */
    struct buf listed;
    uint64_t listed_count, outside_count, hidden_count;

    VEC(struct skipped) skipped;
    value_list pending;
    struct arena arena;
};

static void walk_free(struct walk *walk)
{
    buf_free(&walk->name);
    buf_free(&walk->listed);
    free(walk->skipped.items);
    free(walk->pending.items);
    arena_free(&walk->arena);
}

#define NOTE(walk, format, ...) \
    source_add_notice((walk)->job->source, "%s: " format, (walk)->job->file_name, __VA_ARGS__)

/* The members of a dict, an OrderedDict or a sequence, in order. */
struct members {
    const struct value *pairs; /* Python 2 gives an OrderedDict a list of [key, value] */
    const struct value *items;
    bool keyed;
    size_t pair_count, count;
};

static bool find_members(const struct value *value, struct members *members)
{
    const char *callee = value_callee(value);
    bool ordered = str_eq(callee, "collections.OrderedDict");
    *members = (struct members){.items = value, .keyed = !value_is_sequence(value)};
    if (ordered || str_eq(callee, "collections.defaultdict")) {
        const struct value *arguments = value->items[CALL_ARGUMENTS];
        members->items = value->items[CALL_DICT];
        if (ordered && arguments->kind == VALUE_TUPLE && arguments->count &&
            value_is_sequence(arguments->items[0])) {
            members->pairs = arguments->items[0];
            members->pair_count = members->pairs->count;
        }
    } else if (members->keyed && value->kind != VALUE_DICT) {
        return false;
    }
    members->count = members->pair_count + members->items->count / (members->keyed ? 2 : 1);
    return true;
}

static void add_key(struct buf *name, const struct value *key, size_t position)
{
    if (!key)
        buf_u64(name, position);
    else if (key->kind == VALUE_TEXT || key->kind == VALUE_GLOBAL)
        buf_add(name, key->text, key->count);
    else if (key->kind == VALUE_INTEGER)
        buf_printf(name, "%" PRId64, key->integer);
    else if (key->kind == VALUE_BOOL || key->kind == VALUE_NONE)
        buf_str(name, key->kind == VALUE_NONE ? "None" : key->integer ? "True" : "False");
    else
        buf_printf(name, "#%zu", position);
}

/* `*key` is NULL for a member that goes by its position. */
static struct value *member_at(const struct members *members, size_t at, const struct value **key)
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

/* Counts the storages below a value that nothing has accounted for yet. Any depth is safe. */
static bool count_unseen(struct walk *walk, struct value *value, uint64_t *count)
{
    *count = 0;
    for (value->marks |= SEEN;; value = walk->pending.items[--walk->pending.count]) {
        *count += torch_is_storage(value);
        for (size_t i = 0; value_has_items(value) && i < value->count; i++) {
            struct value *item = value->items[i];
            if (!value_has_items(item) || item->marks & (SEEN | DEFERRED))
                continue;
            item->marks |= SEEN;
            if (!VEC_PUSH(&walk->pending, item))
                return false;
        }
        if (!walk->pending.count)
            return true;
    }
}

static bool defer(struct walk *walk, struct value *value)
{
    enum { PLACES_KEPT = 10000 };
    struct skipped skipped = {value};
    if (value->marks & DEFERRED)
        return true;
    value->marks |= DEFERRED;
    return (walk->skipped.count >= PLACES_KEPT ||
            (skipped.place = arena_printf(&walk->arena, "%.200s", walk->name.data))) &&
           VEC_PUSH(&walk->skipped, skipped);
}

/* Its own storage is accounted for now. Its attributes may be tensors, which are told of later. */
static bool mark_tensor(struct walk *walk, struct value *tensor)
{
    struct torch_tensor view;
    uint64_t ignored;
    if (tensor->marks & SEEN)
        return true;
    if (!torch_read_tensor(tensor, &view))
        return count_unseen(walk, tensor, &ignored);
    tensor->marks |= SEEN;
    view.storage.record->marks |= SEEN;
    return true;
}

static bool visit_tensor(struct walk *walk, struct value *tensor)
{
    walk->found++;
    if (!mark_tensor(walk, tensor))
        return false;
    if (walk->outside) {
        if (walk->listed_count++ < NAMES_SHOWN)
            buf_printf(&walk->listed, "%s%.200s", walk->listed.length ? ", " : "", walk->name.data);
        return true;
    }
    if (++walk->taken > TENSOR_LIMIT || (walk->name_bytes += walk->name.length) > NAMES_LIMIT)
        return FAIL(EINVAL, "it is over the limit of %d tensors or %" PRIu64 " MiB of names",
                    TENSOR_LIMIT, NAMES_LIMIT / MIB);
    return walk->job->take(walk->job->context, &walk->name, tensor);
}

static bool visit(struct walk *walk, struct value *value);

static bool visit_member(struct walk *walk, const struct members *members, size_t at)
{
    const struct value *key;
    struct value *value = member_at(members, at, &key);
    size_t length = walk->name.length;
    if (++walk->steps > STEP_LIMIT)
        return FAIL(EINVAL, "its references multiply past the limit of %d", STEP_LIMIT);
    if (value->kind < VALUE_GLOBAL || value->marks & (BARREN | DEFERRED))
        return true;
    if (walk->depth)
        buf_char(&walk->name, '.');
    add_key(&walk->name, key, at);
    walk->depth++;
    bool ok = buf_ok(&walk->name) && visit(walk, value);
    walk->depth--;
    buf_truncate(&walk->name, length);
    return ok;
}

static bool visit_cycle(struct walk *walk)
{
    bool told = walk->told_of_cycle;
    walk->told_of_cycle = true;
    return told ||
           NOTE(walk, "\"%.200s\" refers back to what holds it, and is skipped", walk->name.data);
}

static bool visit(struct walk *walk, struct value *value)
{
    struct members members;
    if (torch_is_tensor(value))
        return visit_tensor(walk, value);
    if (value->marks & ON_PATH)
        return visit_cycle(walk);
    if (value->kind < VALUE_GLOBAL || (walk->outside && value->marks & SEEN))
        return true;
    if (!find_members(value, &members) || walk->depth >= DEPTH_LIMIT)
        return defer(walk, value);
    uint64_t found_before = walk->found;
    value->marks |= ON_PATH | SEEN;
    for (size_t i = 0; i < members.count; i++)
        if (!visit_member(walk, &members, i))
            return false;
    value->marks ^= ON_PATH;
    if (walk->found == found_before)
        value->marks |= BARREN;
    return true;
}

static bool list_outside(struct walk *walk, const struct members *top, size_t chosen,
                         const char *key)
{
    walk->outside = true;
    for (size_t i = 0; i < top->count; i++) {
        if (i != chosen && !visit_member(walk, top, i))
            return false;
        uint64_t count = walk->listed_count;
        if (!count)
            continue;
        if (count > NAMES_SHOWN)
            buf_printf(&walk->listed, " and %" PRIu64 " more", count - NAMES_SHOWN);
        if (!buf_ok(&walk->listed) ||
            !NOTE(walk, "left out %" PRIu64 " tensor%s outside \"%.200s\" (-o key= takes all): %s",
                  count, plural(count), key, walk->listed.data))
            return false;
        walk->outside_count += count;
        walk->listed_count = 0;
        buf_truncate(&walk->listed, 0);
    }
    return true;
}

/* Leaves `*position` at `top->count` if there is no such key. */
static bool find_key(struct walk *walk, const struct members *top, const char *wanted,
                     size_t *position)
{
    bool found = false;
    for (*position = 0; *position < top->count && !found; *position += !found) {
        const struct value *key;
        member_at(top, *position, &key);
        add_key(&walk->name, key, *position);
        if (!buf_ok(&walk->name))
            return false;
        found = walk->name.length == strlen(wanted) && str_eq(walk->name.data, wanted);
        buf_truncate(&walk->name, 0);
    }
    return true;
}

static bool fail_with_keys(const struct members *top, const char *wanted)
{
    enum { KEYS_SHOWN = 20 };
    AUTO_BUF struct buf keys = {0};
    for (size_t i = 0; i < top->count && i < KEYS_SHOWN; i++) {
        const struct value *key;
        member_at(top, i, &key);
        buf_str(&keys, i ? ", " : "");
        add_key(&keys, key, i);
    }
    buf_str(&keys, !top->count ? "none" : top->count > KEYS_SHOWN ? ", ..." : "");
    return buf_ok(&keys) &&
           FAIL(ENOKEY, "it has no top-level key \"%.200s\"; its keys are: %s", wanted, keys.data);
}

/* A tensor that is the whole model has no name of its own. */
static bool visit_model(struct walk *walk, struct value *model, const char *name_if_tensor)
{
    buf_str(&walk->name, torch_is_tensor(model) ? name_if_tensor : "");
    bool ok = buf_ok(&walk->name) && visit(walk, model);
    buf_truncate(&walk->name, 0);
    return ok;
}

static bool visit_root(struct walk *walk, struct value *root)
{
    const char *given = walk->job->key, *wanted = given ? given : DEFAULT_KEY;
    struct members top;
    size_t chosen;
    if (!find_members(root, &top) || !*wanted)
        top = (struct members){0};
    if (!find_key(walk, &top, wanted, &chosen))
        return false;
    if (chosen == top.count)
        return given && *given ? fail_with_keys(&top, wanted) : visit_model(walk, root, "tensor");
    const struct value *key;
    root->marks |= ON_PATH | SEEN;
    return visit_model(walk, member_at(&top, chosen, &key), wanted) &&
           list_outside(walk, &top, chosen, wanted);
}

static const char *class_of(const struct value *value)
{
    const char *callee = value_callee(value);
    if (value->kind == VALUE_CALL) {
        const struct value *arguments = value->items[CALL_ARGUMENTS];
        value = value->items[CALL_FUNCTION];
        if (ends_with(callee, "._reconstructor") && arguments->kind == VALUE_TUPLE &&
            arguments->count)
            value = arguments->items[0];
    }
    /* The legacy format wraps the class of a module: ("module", class, file, source). */
    if (value->kind == VALUE_PERSISTENT && value->items[0]->kind == VALUE_TUPLE &&
        value->items[0]->count > 1)
        value = value->items[0]->items[1];
    return value->kind == VALUE_GLOBAL ? value->text : "an object";
}

/* These are no more worth a notice than a number or a string is. */
static bool is_plain_data(const struct value *value)
{
    static const char *const classes[] = {"_codecs.encode", "torch.Size", "torch.device",
                                          "__builtin__.set", "builtins.set"};
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (str_eq(value_callee(value), classes[i]))
            return true;
    return value->kind == VALUE_GLOBAL && starts_with(value->text, "torch.") &&
           !strchr(value->text + strlen("torch."), '.');
}

static bool tell_of_skipped(struct walk *walk, const struct skipped *skipped, struct map *told)
{
    const char *class_name = class_of(skipped->value);
    const char *place = !skipped->place ? "..." : skipped->place;
    struct members members;
    uint64_t count;
    uint32_t earlier;
    if (!count_unseen(walk, skipped->value, &count))
        return false;
    if (find_members(skipped->value, &members))
        return !count ||
               FAIL(EINVAL, "it nests tensors deeper than the limit of %d levels", DEPTH_LIMIT);
    walk->hidden_count += count;
    if (count)
        return NOTE(walk, "skipped %.200s at \"%s\", and the %" PRIu64 " tensor%s in it",
                    class_name, place, count, plural(count));
    if (is_plain_data(skipped->value) || !skipped->place)
        return true;
    return map_add(told, class_name, 0, &earlier) &&
           (earlier != NOT_FOUND ||
            NOTE(walk, "skipped %.200s at \"%s\", which is not a tensor", class_name, place));
}

static bool tell_of_rest(struct walk *walk, const struct pickle_heap *heap)
{
    AUTO_MAP struct map told = {0};
    VEC_EACH (skipped, &walk->skipped)
        if (!tell_of_skipped(walk, skipped, &told))
            return false;
    uint64_t count = 0;
    VEC_EACH (reference, &heap->persistent)
        count += torch_is_storage(*reference) && !((*reference)->marks & SEEN);
    return !count || NOTE(walk, "left out %" PRIu64 " tensor%s used as an attribute or a key",
                          count, plural(count));
}

static bool fail_without_tensors(const struct walk *walk)
{
    if (walk->outside_count)
        return FAIL(EINVAL,
                    "it holds no tensors under \"%.200s\"; -o key=NAME picks another key, and "
                    "-o key= takes all",
                    walk->job->key ? walk->job->key : DEFAULT_KEY);
    if (!walk->skipped.count)
        return FAIL(EINVAL, "it holds no tensors");
    return FAIL(EINVAL, "it holds no tensors%s objects such as %.200s, which stfs does not run%s",
                walk->hidden_count ? " except inside" : ", only",
                class_of(walk->skipped.items[0].value),
                walk->hidden_count ? "; save the model's state_dict() instead" : "");
}

bool flatten(const struct flattening *job, const struct pickle_heap *heap, struct value *root)
{
    CLEANUP(walk_free) struct walk walk = {job};
    return visit_root(&walk, root) && tell_of_rest(&walk, heap) &&
           (walk.taken || fail_without_tensors(&walk));
}
