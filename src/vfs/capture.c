#include "vfs/capture.h"

#include "base/hash.h"
#include "draft/roles.h"

static uint64_t version_of(const struct draft *draft, const struct face *data,
                           const struct face *spec)
{
    uint64_t parts[] = {draft->source_generation, face_version(data), face_version(spec)};
    return hash_bytes(parts, sizeof parts, 0);
}

const struct node *tensor_behind(const struct draft *draft, struct node *node)
{
    const struct node *data = tree_follow(&draft->tree, node);
    return data && node_role(draft, data) == ROLE_DATA ? data : NULL;
}

uint64_t tensor_version(const struct draft *draft, struct node *node)
{
    const struct node *data = tensor_behind(draft, node);
    if (!data)
        return 0;
    const struct node *spec =
        tree_follow(&draft->tree, tree_sibling(&draft->tree, data, SPEC_SUFFIX));
    return version_of(draft, &data->face, node_is(spec, FACE_FILE) ? &spec->face : &NO_FACE);
}

bool capture_take(struct capture *capture, const struct draft *draft, const struct node *data)
{
    struct slot *slot = &capture->slot;
    capture->source = source_ref(draft->source);
    if (!slot_capture(slot, draft, data, &capture->arena))
        return false;
    capture->version = version_of(draft, &slot->data, &slot->spec);
    /* Tools that go by size and time must see a change of dtype or shape too. */
    bool spec_is_newer = slot->spec.kind == FACE_FILE && slot->spec.mtime > slot->data.mtime;
    capture->mtime = spec_is_newer ? slot->spec.mtime : slot->data.mtime;
    return true;
}

bool capture_read(struct capture *capture)
{
    struct description *found = &capture->found;
    if (slot_describe(&capture->slot, capture->source, found, &capture->arena))
        return true;
    return FAIL_IN("%s", path_name(found->culprit ? found->culprit : capture->slot.path));
}

void capture_free(struct capture *capture)
{
    slot_release(&capture->slot);
    source_unref(capture->source);
    arena_free(&capture->arena);
    *capture = (struct capture){0};
}
