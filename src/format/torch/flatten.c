/*
 * The model is walked twice. The plain walk enters only dicts and lists, as stfs 0.1.0 did, and
 * must never find anything else: stages refer to its tensors by their names and their order. The
 * full walk also enters objects, takes what is new, and accounts for the rest.
 */
#include "format/torch/flatten.h"

#include "format/torch/leftovers.h"
#include "format/torch/members.h"
#include "format/torch/torch_tensor.h"

#define DEFAULT_KEY "state_dict"
#define NAMES_LIMIT (8 * MIB)
enum { STEP_LIMIT = 10000000, TENSOR_LIMIT = 100000, NAMES_SHOWN = 5 };

enum stage { WALK_PLAIN, WALK_FULL, WALK_OUTSIDE /* only lists tensors */ };

/* The top-level keys that hold dicts or modules of tensors. */
struct wrappers {
    struct buf usual; /* the options that pick those with a name that models often have */
    struct buf last;
    size_t usual_count, holder_count;
};

struct walk {
    const struct flattening *job;
    enum stage stage;
    struct buf name;
    unsigned depth, objects_entered;
    uint64_t steps, name_bytes, taken, found;
    bool told_of_cycle;

    struct buf listed;
    uint64_t listed_count, outside_count;

    struct wrappers wrappers;
    struct leftovers leftovers;
};

/* Where in the pickle the model is. */
struct choice {
    struct value *model;
    const char *key;    /* NULL if the model is everything */
    struct members top; /* the key is at `position` among these */
    size_t position;
    bool in_object; /* the top is no plain dict */
};

static void walk_free(struct walk *walk)
{
    buf_free(&walk->name);
    buf_free(&walk->listed);
    buf_free(&walk->wrappers.usual);
    buf_free(&walk->wrappers.last);
    leftovers_free(&walk->leftovers);
}

#define NOTE(walk, format, ...) \
    source_add_notice((walk)->job->source, "%s: " format, (walk)->job->file_name, __VA_ARGS__)

static bool take_steps(struct walk *walk, uint64_t count)
{
    walk->steps += count;
    if (walk->steps > STEP_LIMIT)
        return FAIL(EINVAL, "its references multiply past the limit of %d", STEP_LIMIT);
    return true;
}

/* References to a value with this mark cost nothing, however they multiply. */
static uint8_t barren_mark(const struct walk *walk)
{
    return walk->stage == WALK_PLAIN ? BARREN_PLAINLY : BARREN;
}

static bool skip(struct walk *walk, struct value *value, enum leftover_kind kind)
{
    value->marks |= barren_mark(walk);
    if (walk->stage == WALK_PLAIN)
        return true;
    return leftovers_add(&walk->leftovers, value, kind, walk->name.data);
}

static bool visit_tensor(struct walk *walk, struct value *tensor)
{
    bool taken_plainly = walk->stage == WALK_FULL && !walk->objects_entered &&
                         torch_is_tensor(tensor) && tensor->marks & TAKEN_PLAINLY;
    walk->found++;
    if (!mark_tensor(tensor))
        return false;
    if (walk->stage == WALK_OUTSIDE) {
        if (walk->listed_count++ < NAMES_SHOWN)
            buf_printf(&walk->listed, "%s%.200s", walk->listed.length ? ", " : "", walk->name.data);
        return true;
    }
    if (taken_plainly)
        return true;
    if (walk->stage == WALK_PLAIN)
        tensor->marks |= TAKEN_PLAINLY;
    walk->taken++;
    walk->name_bytes += walk->name.length;
    if (walk->taken > TENSOR_LIMIT || walk->name_bytes > NAMES_LIMIT)
        return FAIL(EINVAL, "it is over the limit of %d tensors or %" PRIu64 " MiB of names",
                    TENSOR_LIMIT, NAMES_LIMIT / MIB);
    return walk->job->take(walk->job->context, &walk->name, tensor, walk->stage == WALK_FULL);
}

static bool is_usual_wrapper(const char *key)
{
    static const char *const words[] = {"model", "module", "params",    "state_dict", "weights",
                                        "ema",   "net",    "generator", "student",    "teacher"};
    if (strstr(key, "optim") || strstr(key, "sched") || strstr(key, "scaler"))
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(key, words[i]))
            return true;
    return false;
}

/* The walk has just found tensors in a top-level member, whose key is its name. */
static void note_holder(struct walk *walk, const struct value *key, const struct value *member)
{
    struct wrappers *wrappers = &walk->wrappers;
    wrappers->holder_count++;
    buf_truncate(&wrappers->last, 0);
    if (!key || is_any_tensor(member) || value_is_sequence(member))
        return;
    buf_printf(&wrappers->last, "-o key=%.200s", walk->name.data);
    if (is_usual_wrapper(walk->name.data) && wrappers->usual_count++ < NAMES_SHOWN)
        buf_printf(&wrappers->usual, "%s-o key=%.200s", wrappers->usual.length ? " or " : "",
                   walk->name.data);
}

static bool suggest_key(struct walk *walk)
{
    struct wrappers *wrappers = &walk->wrappers;
    struct buf *options = wrappers->holder_count == 1 ? &wrappers->last : &wrappers->usual;
    if (!buf_ok(options))
        return false;
    if (!options->length)
        return true;
    return NOTE(walk,
                "each name starts with its top-level key, which loaders may not expect; %s takes "
                "only what is under that key, without the prefix",
                options->data);
}

static bool visit(struct walk *walk, struct value *value);

static bool visit_member(struct walk *walk, const struct members *members, size_t at)
{
    const struct value *key;
    struct value *value = member_at(members, at, &key);
    size_t length = walk->name.length;
    uint64_t found_before = walk->found;
    if (!take_steps(walk, 1))
        return false;
    bool is_trivial = value->kind < PICKLED_GLOBAL && !is_long_bytes(value);
    if (is_trivial || value->marks & barren_mark(walk))
        return true;
    if (walk->depth)
        buf_char(&walk->name, '.');
    add_member_name(&walk->name, key, at);
    walk->depth++;
    bool ok = buf_ok(&walk->name) && visit(walk, value);
    walk->depth--;
    if (ok && walk->stage == WALK_FULL && !walk->depth && walk->found > found_before)
        note_holder(walk, key, value);
    buf_truncate(&walk->name, length);
    return ok;
}

static bool visit_members(struct walk *walk, const struct members *members)
{
    for (size_t i = 0; i < members->count; i++)
        if (!visit_member(walk, members, i))
            return false;
    return true;
}

static bool visit_module(struct walk *walk, const struct module *module)
{
    const struct members *buffers = &module->parts[MODULE_BUFFERS];
    if (!visit_members(walk, &module->parts[MODULE_PARAMETERS]))
        return false;
    for (size_t i = 0; i < buffers->count; i++) {
        const struct value *name;
        member_at(buffers, i, &name);
        if (!take_steps(walk, module->unsaved.count))
            return false;
        if (module_saves_buffer(module, name) && !visit_member(walk, buffers, i))
            return false;
    }
    return visit_members(walk, &module->parts[MODULE_CHILDREN]);
}

static bool visit_object(struct walk *walk, struct value *object)
{
    const struct value *attributes = find_attributes(object);
    struct module module;
    struct members members;
    if (attributes && !take_steps(walk, attributes->count / 2))
        return false;
    bool is_module = attributes && find_module(attributes, &module);
    if (!is_module && !find_subclass_members(object, &members))
        return skip(walk, object, LEFTOVER_OBJECT);
    if (!leftovers_add(&walk->leftovers, object, is_module ? LEFTOVER_MODULE : LEFTOVER_SUBCLASS,
                       walk->name.data))
        return false;
    walk->objects_entered++;
    bool ok = is_module ? visit_module(walk, &module) : visit_members(walk, &members);
    walk->objects_entered--;
    return ok;
}

static bool visit_cycle(struct walk *walk)
{
    if (walk->stage == WALK_PLAIN || walk->told_of_cycle)
        return true;
    walk->told_of_cycle = true;
    return NOTE(walk, "\"%.200s\" refers back to what holds it, and is skipped", walk->name.data);
}

static bool visit(struct walk *walk, struct value *value)
{
    struct members members;
    if (walk->stage == WALK_PLAIN ? torch_is_tensor(value) : is_any_tensor(value))
        return visit_tensor(walk, value);
    if (value->marks & ON_PATH)
        return visit_cycle(walk);
    if (is_long_bytes(value))
        return skip(walk, value, LEFTOVER_OBJECT);
    if (value->kind < PICKLED_GLOBAL || (walk->stage == WALK_OUTSIDE && value->marks & SEEN))
        return true;
    bool is_plain = find_plain_members(value, &members);
    if (!is_plain && walk->stage == WALK_PLAIN)
        return skip(walk, value, LEFTOVER_OBJECT);
    if (walk->depth >= DEPTH_LIMIT)
        return skip(walk, value, LEFTOVER_TOO_DEEP);
    uint64_t found_before = walk->found;
    value->marks |= ON_PATH | SEEN;
    if (!(is_plain ? visit_members(walk, &members) : visit_object(walk, value)))
        return false;
    value->marks ^= ON_PATH;
    if (walk->found == found_before)
        value->marks |= barren_mark(walk);
    return true;
}

static bool list_outside(struct walk *walk, const struct choice *choice)
{
    walk->stage = WALK_OUTSIDE;
    for (size_t i = 0; i < choice->top.count; i++) {
        if (i != choice->position && !visit_member(walk, &choice->top, i))
            return false;
        uint64_t count = walk->listed_count;
        if (!count)
            continue;
        if (count > NAMES_SHOWN)
            buf_printf(&walk->listed, " and %" PRIu64 " more", count - NAMES_SHOWN);
        if (!buf_ok(&walk->listed) ||
            !NOTE(walk, "left out %" PRIu64 " tensor%s outside \"%.200s\" (-o key= takes all): %s",
                  count, plural(count), choice->key, walk->listed.data))
            return false;
        walk->outside_count += count;
        walk->listed_count = 0;
        buf_truncate(&walk->listed, 0);
    }
    return leftovers_tell(&walk->leftovers, false);
}

/* Leaves `*position` at `top->count` if there is no such key. */
static bool find_key(struct walk *walk, const struct members *top, const char *wanted,
                     size_t *position)
{
    for (*position = 0; *position < top->count; ++*position) {
        const struct value *key;
        member_at(top, *position, &key);
        add_member_name(&walk->name, key, *position);
        if (!buf_ok(&walk->name))
            return false;
        bool found = walk->name.length == strlen(wanted) && str_eq(walk->name.data, wanted);
        buf_truncate(&walk->name, 0);
        if (found)
            break;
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
        add_member_name(&keys, key, i);
    }
    buf_str(&keys, !top->count ? "none" : top->count > KEYS_SHOWN ? ", ..." : "");
    if (!buf_ok(&keys))
        return false;
    return FAIL(ENOKEY, "it has no top-level key \"%.200s\"; its keys are: %s", wanted, keys.data);
}

static bool choose_model(struct walk *walk, struct value *root, struct choice *choice)
{
    const char *given = walk->job->key, *wanted = given ? given : DEFAULT_KEY;
    struct members top = {0};
    size_t position;
    *choice = (struct choice){.model = root};
    if (!*wanted)
        return true;
    bool in_object = !find_plain_members(root, &top) && !is_any_tensor(root) &&
                     find_subclass_members(root, &top);
    if (!find_key(walk, &top, wanted, &position))
        return false;
    if (position == top.count)
        return given ? fail_with_keys(&top, wanted) : true;
    const struct value *key;
    *choice = (struct choice){member_at(&top, position, &key), wanted, top, position, in_object};
    root->marks |= ON_PATH | SEEN;
    return true;
}

static bool visit_model(struct walk *walk, const struct choice *choice, enum stage stage)
{
    walk->stage = stage;
    walk->steps = 0;
    /* A tensor that is the whole model has no name of its own. */
    if (is_any_tensor(choice->model))
        buf_str(&walk->name, choice->key ? choice->key : "tensor");
    bool ok = buf_ok(&walk->name) && visit(walk, choice->model);
    buf_truncate(&walk->name, 0);
    return ok;
}

static bool walk_fully(struct walk *walk, const struct choice *choice, struct value *root,
                       const struct pickle_heap *heap)
{
    struct members top;
    if (!visit_model(walk, choice, WALK_FULL) || !leftovers_tell(&walk->leftovers, true))
        return false;
    bool has_keys = find_plain_members(root, &top) || find_subclass_members(root, &top);
    if (has_keys && !walk->job->key && !choice->key && !suggest_key(walk))
        return false;
    return list_outside(walk, choice) && leftovers_tell_of_rest(&walk->leftovers, heap, root);
}

static bool fail_without_tensors(const struct walk *walk, const struct choice *choice)
{
    if (!walk->outside_count)
        return leftovers_fail_without_tensors(&walk->leftovers);
    return FAIL(EINVAL,
                "it holds no tensors under \"%.200s\"; -o key=NAME picks another key, and "
                "-o key= takes all",
                choice->key);
}

bool flatten(const struct flattening *job, const struct pickle_heap *heap, struct value *root)
{
    CLEANUP(walk_free) struct walk walk = {job, .leftovers = {job->source, job->file_name}};
    struct choice choice;
    if (!choose_model(&walk, root, &choice))
        return false;
    if (!choice.in_object && !visit_model(&walk, &choice, WALK_PLAIN))
        return false;
    bool has_plain_tensors = walk.taken != 0;
    if (walk_fully(&walk, &choice, root, heap))
        return walk.taken || fail_without_tensors(&walk, &choice);
    /* A limit that only the full walk reaches must not lock anyone out of their staged edits. */
    if (!has_plain_tensors || last_error()->code != EINVAL)
        return false;
    return source_add_unread(job->source, "(the tensors in objects)",
                             "%s: not all of its objects can be read: %s", job->file_name,
                             last_error()->message);
}
