#include "draft/slot.h"

#include "draft/roles.h"
#include "expr/borrowed.h"
#include "format/safetensors/entry.h"

bool slot_capture(struct slot *slot, const struct draft *draft, const struct node *data,
                  struct arena *arena)
{
    assert(thread_may_read_tree() && data->parent && data->face.kind == FACE_FILE);
    struct node *beside = tree_sibling(&draft->tree, data, SPEC_SUFFIX);
    const struct node *file = tree_follow(&draft->tree, beside);
    *slot = (struct slot){node_path(data, arena), face_copy(&data->face), beside, NULL, NO_FACE};
    if (!node_is(file, FACE_FILE))
        return slot->path;
    slot->spec = face_copy(&file->face);
    expr_seal(expr_hold(slot->spec.bytes));
    if (file != beside && !(slot->spec_path = node_path(file, arena)))
        return false;
    return slot->path;
}

void slot_release(struct slot *slot)
{
    expr_release(slot->spec.bytes);
    face_release(&slot->spec);
    face_release(&slot->data);
}

struct describing {
    const struct slot *slot;
    struct source *source;
    struct description *found;
    const char *true_name; /* from the NAME.json */
    struct arena *arena;
};

static bool is_stand_in_for(const struct describing *describing, const char *name)
{
    AUTO_BUF struct buf expected = {0};
    if (!name || component_of(describing->source, name) == NOT_FOUND)
        return false;
    buf_tensor_path(&expected, name, (struct naming){.source = describing->source});
    buf_str(&expected, DATA_SUFFIX);
    return !expected.failed && str_eq(expected.data, describing->slot->path);
}

static bool find_name(const struct describing *describing)
{
    const struct slot *slot = describing->slot;
    const char *name = face_true_name(&slot->data, describing->source);
    if (!path_is_stand_in(slot->path, (size_t)stem_length(slot->path))) {
        describing->found->name = name_of_path(slot->path, describing->source, describing->arena);
        return describing->found->name;
    }
    if (is_stand_in_for(describing, describing->true_name))
        name = describing->true_name;
    else if (!is_stand_in_for(describing, name))
        return FAIL(EINVAL, "its name is a stand-in, but not for the \"name\" in its " SPEC_SUFFIX
                            " file; give both files a name of your own");
    describing->found->name = arena_strdup(describing->arena, name);
    return describing->found->name;
}

static const char *spec_path_of(const struct describing *describing)
{
    const struct slot *slot = describing->slot;
    return slot->spec_path ? slot->spec_path
                           : sibling_path(slot->path, SPEC_SUFFIX, describing->arena);
}

/* A spec of a detail goes away with the slot. */
static bool take_spec_of(const struct describing *describing, const struct face *face)
{
    const struct spec *spec = face_spec(face, describing->source);
    describing->found->spec = face_detail(face).spec ? spec_copy(spec, describing->arena) : spec;
    return describing->found->spec;
}

static bool is_like(const struct spec *known, const struct spec *spec)
{
    return spec_same_dtype(known, spec) && spec_same_shape(known, spec);
}

/* The NAME.json that came with another tensor must not reinterpret this one unasked. */
static bool check_untouched_spec(const struct describing *describing)
{
    const struct face *data = &describing->slot->data;
    const struct spec *said = describing->found->spec;
    const struct spec *own =
        data->nature == NATURE_TENSOR ? face_spec(data, describing->source) : said;
    if (own == said || is_like(own, said))
        return true;
    const char *path = spec_path_of(describing);
    return path && FAIL(EINVAL,
                        "it is a renamed tensor of %s, but the untouched %s says %s; move its "
                        "own " SPEC_SUFFIX " file along, or remove or rewrite that one",
                        spec_label(own).text, path_name(path), spec_label(said).text);
}

static bool read_edited_spec(struct describing *describing)
{
    AUTO_BUF struct buf text = {0};
    struct entry entry;
    if (!face_read_text(&describing->slot->spec, describing->source, &text) ||
        !entry_read_file(&entry, text.data, text.length, name_needs_stand_in, describing->arena)) {
        describing->found->culprit = spec_path_of(describing);
        return false;
    }
    describing->true_name = entry.true_name;
    describing->found->spec = arena_copy(describing->arena, &entry.spec, sizeof entry.spec);
    return describing->found->spec;
}

static bool find_spec(struct describing *describing)
{
    const struct slot *slot = describing->slot;
    if (slot->spec.kind == FACE_NONE && slot->data.nature == NATURE_TENSOR)
        return take_spec_of(describing, &slot->data);
    if (slot->spec.kind == FACE_NONE) {
        const char *name = path_name(slot->path);
        return FAIL(EINVAL,
                    "a new tensor needs %.*s" SPEC_SUFFIX
                    " beside it, such as {\"dtype\": \"F32\", \"shape\": [2, 3]}",
                    stem_length(name), name);
    }
    if (!face_is_untouched_spec(&slot->spec))
        return read_edited_spec(describing);
    describing->true_name = face_true_name(&slot->spec, describing->source);
    return take_spec_of(describing, &slot->spec) && check_untouched_spec(describing);
}

/* Only a source can vouch for an unknown dtype; anywhere else it is more likely a typo. */
static bool size_of_unknown(const struct describing *describing, uint64_t *size)
{
    const struct description *found = describing->found;
    const struct face *data = &describing->slot->data;
    const struct tensor *known[] = {face_origin(data, describing->source),
                                    source_find(describing->source, found->name)};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i] && is_like(&known[i]->spec, found->spec)) {
            *size = known[i]->size;
            return true;
        }
    }
    struct detail made_as = face_detail(data);
    if (made_as.spec && is_like(made_as.spec, found->spec)) {
        *size = made_as.size;
        return true;
    }
    AUTO_BUF struct buf quoted = {0};
    buf_json_stored(&quoted, found->spec->dtype->name);
    *size = found->size;
    if (!buf_ok(&quoted))
        return false;
    const char *vouched = describing->source->vouched_dtypes;
    if (vouched && strstr(vouched, quoted.data))
        return true;
    return FAIL(EINVAL, "\"%.40s\" is not a dtype; expected one such as F32, BF16, I64 or BOOL",
                found->spec->dtype->name);
}

static bool check_size(const struct describing *describing)
{
    struct description *found = describing->found;
    uint64_t expected;
    bool has_size = found->spec->dtype->id == DTYPE_UNKNOWN ? size_of_unknown(describing, &expected)
                                                            : spec_size(found->spec, &expected);
    if (!has_size) {
        if (describing->slot->has_spec_file)
            found->culprit = sibling_path(describing->slot->path, SPEC_SUFFIX, describing->arena);
        return false;
    }
    if (found->size == expected)
        return true;
    return FAIL(EINVAL,
                "its size is %" PRIu64 " bytes, but %s needs %" PRIu64
                "; change the bytes or the " SPEC_SUFFIX " file",
                found->size, spec_label(found->spec).text, expected);
}

bool slot_describe(const struct slot *slot, struct source *source, struct description *found,
                   struct arena *arena)
{
    assert(!thread_has_lock());
    struct describing describing = {slot, source, found, .arena = arena};
    *found = (struct description){.culprit = slot->path};
    if (!slot->data.bytes && slot->data.nature == NATURE_TENSOR) {
        found->size = face_origin(&slot->data, source)->size;
    } else {
        AUTO_EXPR struct expr *bytes = face_expr(&slot->data, source);
        if (!bytes)
            return false;
        found->size = expr_size(bytes);
    }
    if (!find_spec(&describing)) {
        /* The name is still worth having, to tell a broken tensor from a removed one. */
        struct error cause = *last_error();
        if (find_name(&describing) || last_error()->code == EINVAL)
            *last_error() = cause;
        return false;
    }
    if (!find_name(&describing) || !face_check_whole(&slot->data))
        return false;
    return expr_check_borrowed(slot->data.bytes) && check_size(&describing);
}

static void grant(struct claim *claim, uint32_t tensor, bool *taken)
{
    if (claim->identity != NO_ORIGIN || tensor == NO_ORIGIN || taken[tensor])
        return;
    claim->identity = tensor;
    taken[tensor] = true;
}

bool claims_settle(struct claim *claims, size_t count, const struct source *source)
{
    AUTO_FREE bool *taken = mem_zeroed(source->model.tensors.count, sizeof *taken);
    if (!taken)
        return false;
    for (struct claim *claim = claims; claim < claims + count; claim++) {
        claim->identity = NO_ORIGIN;
        if (claim->origin != NO_ORIGIN &&
            str_eq(claim->name, source->model.tensors.items[claim->origin].name))
            grant(claim, claim->origin, taken);
    }
    for (struct claim *claim = claims; claim < claims + count; claim++)
        grant(claim, claim->origin, taken);
    /* `install`, and `mv` from outside, remove a file and create it again. */
    for (struct claim *claim = claims; claim < claims + count; claim++)
        if (claim->identity == NO_ORIGIN)
            grant(claim, map_get(&source->model.by_name, claim->name), taken);
    return true;
}
