#include "family/aligned.h"

#include "base/report.h"
#include "family/hparams_gguf.h"
#include "family/keys.h"
#include "family/members.h"
#include "family/to_gguf.h"
#include "family/unfused.h"

struct naming {
    const char *prefix;
    struct metadata names; /* from llama.cpp's to transformers' */
    struct arena arena;
};

static void naming_free(struct naming *naming)
{
    metadata_free(&naming->names);
    arena_free(&naming->arena);
}

static bool read_beside(void *model, const char *name, struct buf *text)
{
    char path[PATH_MAX];
    return path_sibling(path, model, name) && config_slurp(path, text);
}

static bool name_member(void *context, const struct member *member)
{
    struct naming *naming = context;
    unsigned changes = member->rule->changes;
    const char *part = changes & EVEN_ROWS ? "@...,0::2" : changes & ODD_ROWS ? "@...,1::2" : "";
    const char *key = arena_strdup(&naming->arena, member->gguf);
    const char *name =
        arena_printf(&naming->arena, "%s%s",
                     member_name(member, naming->prefix, member->rule->name, NULL).text, part);
    return key && name && metadata_set(&naming->names, key, name);
}

/* Writers differ in whether they keep an axis of length 1. */
static bool rename_into(struct model *named, const struct model *gguf, const struct naming *naming)
{
    VEC_EACH (stored, &gguf->tensors) {
        struct tensor tensor = *stored;
        const char *name = metadata_get(&naming->names, tensor.name);
        for (; tensor.spec.rank > 1 && *tensor.spec.shape == 1; tensor.spec.rank--)
            tensor.spec.shape++;
        const struct spec *spec = spec_copy(&tensor.spec, &named->arena);
        tensor.name = arena_strdup(&named->arena, name ? name : tensor.name);
        if (!spec || !tensor.name || !model_own(named, expr_ref(tensor.expr)))
            return false;
        tensor.spec = *spec;
        if (!model_add(named, tensor))
            return false;
    }
    return true;
}

bool align_with_gguf(struct model *aligned, struct model *aligned_gguf, const struct model *model,
                     const struct model *gguf)
{
    AUTO_HPARAMS struct hparams hp = {0};
    AUTO_HPARAMS struct hparams other = {0};
    AUTO_MODEL struct model converted = {0};
    AUTO_MODEL struct model unfused = {0};
    CLEANUP(naming_free) struct naming naming = {0};
    const char *left_out;
    if (!hparams_of_files(&hp, (struct vocab_files){read_beside, (void *)model->path},
                          CONFIG_TO_COMPARE) ||
        !tensors_to_gguf(&converted, model, &hp, &left_out))
        return FAIL_IN("cannot compare %s with a GGUF", model->path);
    if (!hparams_read_gguf(&other, gguf) || !gguf_unfuse(&unfused, gguf, &other))
        return FAIL_IN("cannot compare %s with a transformers model", gguf->path);
    if (left_out)
        notice("%s and the rest of its kind have no place in a GGUF, and are not compared",
               left_out);
    naming.prefix = members_find_prefix(&hp, model, 0);
    aligned->path = model->path;
    aligned_gguf->path = gguf->path;
    /* Writers differ in which keys they leave out, so both sides get those that stfs writes. */
    return members_visit(&hp, name_member, &naming) && rename_into(aligned, &converted, &naming) &&
           rename_into(aligned_gguf, &unfused, &naming) && hparams_write_keys(&hp, aligned) &&
           hparams_write_keys(&other, aligned_gguf);
}
